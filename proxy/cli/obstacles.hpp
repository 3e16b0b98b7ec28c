#pragma once

#include "proxy/config/config.hpp"

namespace proxy::cli {

// What would keep this config from starting on this host, found without changing anything. A port or a
// directory that is in use does not count, since the proxy that is to be reloaded or replaced has them.
std::vector<std::string> obstacles_to_start(const Config& config);

}  // namespace proxy::cli
