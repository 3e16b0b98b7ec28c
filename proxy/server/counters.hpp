#pragma once

#include <map>

#include "metrics/histogram.hpp"
#include "proxy/log/record.hpp"
#include "proxy/server/admission.hpp"

namespace proxy {

// One worker's totals: plain integers, read only on its own thread.
struct Counters {
  struct ByTransport {
    std::uint64_t accepted = 0;
    std::uint64_t bytes_sent = 0;
    std::uint64_t bytes_received = 0;
    std::array<std::uint64_t, kRefusals.size()> refused{};
    metrics::Histogram<metrics::kSecondsBounds> duration;
    std::array<std::uint64_t, 1000> by_status{};
  };

  std::array<ByTransport, sdp::kTransports.size()> transports;
  std::array<std::uint64_t, log::kCacheResultNames.size()> cache_results{};
  // By status, kind, and whether a parent was the way. The kinds are literals.
  std::map<std::tuple<int, Bytes, bool>, std::uint64_t> failures;
  std::map<std::string, std::uint64_t> denials;  // By rule.
};

}  // namespace proxy
