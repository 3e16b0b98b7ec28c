// Brings a URL into the cache for no client, on the operator's word.
#pragma once

#include <future>

#include "proxy/context/context.hpp"

namespace proxy::control {

// Shared with a thread that watches.
struct Warming {
  struct Outcome {
    std::string problem;  // Empty if the whole body is stored.
    std::vector<std::string> visited;
    bool was_stored = false;
  };

  std::string url;
  std::vector<std::string> fields;  // "Name: value". They do not follow a redirect to another host.
  // If set, it only follows redirects, and each request has these lines too.
  std::optional<Bytes> only_follows;
  std::atomic<std::uint64_t> bytes{0};
  std::atomic<std::uint64_t> length{0};  // 0 while it is unknown.
  std::atomic<bool> cancelled{false};
  std::promise<Outcome> outcome;
};

// On the services' own thread.
void start_warming(Services& services, std::shared_ptr<Warming> warming);

}  // namespace proxy::control
