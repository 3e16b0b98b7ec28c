// Brings the cluster's pins to every member. Each asks another for its list, and takes what is new: removals,
// pins, verdicts and files. All of that can come from any member, in any order.
#pragma once

#include "proxy/context/context.hpp"
#include "proxy/pins/shelf.hpp"

namespace proxy::upkeep {

std::string list_of_pins(pins::Shelf& shelf);
std::uint64_t digest_of_pins(pins::Shelf& shelf);

// All but the files. Returns what went wrong, by pin; under the empty id if it was the list.
Task<std::map<std::string, std::string>> learn_pins(Job& job, Services& services, cluster::MemberPtr from);
// Returns what went wrong, or nothing.
Task<std::string> fetch_lacking(Job& job, Services& services, pins::PinPtr pin, cluster::MemberPtr from);
// Has every other member learn from this one.
Task<Done> announce_pins(Job& job, Services& services);
Task<Done> spread_refusal(Job& job, Services& services, pins::PinPtr pin);

}  // namespace proxy::upkeep
