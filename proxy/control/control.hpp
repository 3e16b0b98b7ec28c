// Takes commands from the proxy's own user and from root, each on a thread of its own.
#pragma once

#include <memory>

#include "proxy/config/config.hpp"

namespace proxy::exchange {
struct Services;
}

namespace proxy::control {

// Serves until the result is destroyed. Fetches run on `worker`. Throws std::runtime_error.
std::shared_ptr<void> start(const Config& config, exchange::Services& worker);

}  // namespace proxy::control
