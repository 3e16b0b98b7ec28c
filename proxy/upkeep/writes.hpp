// A write or a purge ends every copy of its URL: here, on the other members, and in a successor.
//
// A member registers with a URL's home before it fetches. A write goes to that home, which tells all only if
// someone has registered. Where news may have been lost, a copy is in doubt, and is validated at its next
// use.
#pragma once

#include "proxy/context/context.hpp"

namespace proxy::upkeep {

// The holder's part. False if the home will not know of the copy.
Task<bool> register_copy(const Context& context, bool by_home, bool is_likely_stored);
bool may_have_missed_a_write(const Context& context, const store::Entry& entry);
void take_news(Services& services, const cluster::Question& discard);

// The writer's. A purge asks no register.
enum class Change : std::uint8_t { Write, Purge };
Task<Done> end_copies(const Context& context, const http::Url& url, Change change);

// The home's.
Task<Done> tell_holders(Job& job, Services& services, cluster::Question forget);

}  // namespace proxy::upkeep
