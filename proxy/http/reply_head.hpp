#pragma once

#include <optional>

#include "proxy/common.hpp"

namespace proxy::http {

// A reply's head, but for its framing and what it says of the connection.
struct ReplyHead {
  int status = 0;
  std::optional<std::uint64_t> length;  // Content-Length, which a reply without a body may have too.
  bool has_body = false;
  Bytes content_type;  // For the log.
};

}  // namespace proxy::http
