#pragma once

#include "proxy/config/value.hpp"

namespace proxy::config {

void read_members(const Value& value, Config& config);
// After the members, since only a member needs to open the file.
void read_racks(const Value& value, Config& config);
void read_secrets(const Value& value, Config& config);

}  // namespace proxy::config
