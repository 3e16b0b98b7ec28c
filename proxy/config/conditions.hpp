// Readers for the conditions that rules and routes share, and for the tables that hold them.
#pragma once

#include "proxy/config/value.hpp"

namespace proxy::config {

using Members = std::map<std::string, Value>;
// Null if there is none.
const Value* find(const Members& members, const std::string& name);
const Value& require(const Value& table, const Members& members, const char* name);

// `keys`, and those of the conditions.
std::vector<Bytes> with_conditions(std::vector<Bytes> keys);
access::Conditions read_conditions(const Value& table, const Members& members, const Config& config,
                                   int depth = 0);

std::optional<access::DomainSet> read_domains(const Members& members);
access::NetworkSet read_networks(const Value& value);
std::vector<access::PortRange> read_ports(const Value& value);
void add_pattern(const Value& value, access::Patterns& patterns);

}  // namespace proxy::config
