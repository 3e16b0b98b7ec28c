#pragma once

#include "proxy/log/record.hpp"

namespace proxy::log {

// A request that is still running, as an operator sees it. Its texts are printable ASCII.
struct Activity {
  std::string method;
  std::string url;  // Without its query, or a token in its path.
  std::string user;
  std::string host;
  std::optional<std::uint64_t> length;  // Of the reply's body.
  Bytes phase;
  std::optional<CacheResult> cache;  // Unset until the reply has begun.
  Duration elapsed{};
  std::uint64_t bytes_sent = 0;
  std::uint64_t bytes_received = 0;
};

}  // namespace proxy::log
