// Reads the parts of the config that are tables and lists: rules, routes, parents and passwords.
#pragma once

#include "proxy/config/conditions.hpp"

namespace proxy::config {

void read_rules(const Value& value, Config& config);
void read_passwords(const Value& value, Config& config);
void read_parents(const Value& value, Config& config);
void read_cache_rules(const Value& value, Config& config);
// After the parents.
void read_routes(const Value& value, Config& config);

}  // namespace proxy::config
