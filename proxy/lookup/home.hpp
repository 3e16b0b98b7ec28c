// Each public URL has a home: the owner of its first stripe. The other members take their misses there, so
// that the origin is asked once. A home never asks another member in turn, so there can be no loop.
#pragma once

#include "proxy/context/context.hpp"

namespace proxy::lookup {

bool has_home_elsewhere(const Context& context, const rfc9111::Directives& asked);
// As Fetch::start(), but from the home's cache if that will answer.
Task<Result<upstream::FetchPtr>> fetch_by_home(const Context& context, const upstream::Order& order);
// From the member where equal requests meet. Null if it gives none.
Task<upstream::FetchPtr> fetch_shared_reply(const Context& context, cluster::MemberPtr home,
                                            const upstream::Order& order);

}  // namespace proxy::lookup
