// Reads [[sites]], and the profiles that they name. A profile is a file with the same keys as a site.
#pragma once

#include "proxy/config/value.hpp"

namespace proxy::config {

// After access.connect_ports.
void read_sites(const Value& value, Config& config);

}  // namespace proxy::config
