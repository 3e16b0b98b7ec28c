#pragma once

#include <atomic>
#include <functional>

#include "proxy/io/job.hpp"

namespace proxy {

// What requests need to know of a takeover. Shared by the workers.
struct Succession {
  // From when another process may be serving our address, and has our disk.
  std::atomic<bool> has_begun{false};
  // Has it discard these keys, one to a line. Set before any request.
  std::function<Task<Done>(Job&, std::string)> tell_successor;
};

}  // namespace proxy
