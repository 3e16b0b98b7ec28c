#pragma once

#include "sdp/tools/perf/endpoint.hpp"

namespace sdp::perf {

struct Options {
  std::string mode;
  Route route;  // For the server, where it listens.
  std::vector<std::size_t> sizes;
  std::size_t iterations = 0;  // 0: as many as fit in about a second.
  std::size_t connections = 1000;
  std::size_t runs = 5;
  std::size_t zero_copy_bytes_min = 0;
  bool share_links = true;
  bool histogram = false;
  bool json = false;
};

// Serves every mode, on every transport or on the one named, until it is killed.
[[noreturn]] void serve(const Options& options);
void measure(const Options& options);

}  // namespace sdp::perf
