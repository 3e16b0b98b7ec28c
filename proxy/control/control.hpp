// Takes commands from the proxy's own user and from root, each on a thread of its own.
#pragma once

#include <memory>

#include "proxy/config/config.hpp"
#include "sdp/base/unique_fd.hpp"

namespace proxy::exchange {
struct Services;
}

namespace proxy::control {

// Serves until the result is destroyed. Fetches run on `worker`. Throws std::runtime_error.
std::shared_ptr<void> start(const Config& config, exchange::Services& worker);
// A connection to it that never blocks; empty if there can be none.
sdp::UniqueFd open_own(const Config& config);

}  // namespace proxy::control
