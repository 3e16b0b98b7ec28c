// A fetch that others wait for. It runs in a job of its own, so it outlives the client who caused it, and it
// ends when nobody is left to want it.
#pragma once

#include "proxy/lookup/store_reply.hpp"

namespace proxy::lookup {

// The answer for the request that caused it, which alone gets a reply that cannot be shared.
Task<Result<Answer>> fetch_for_all(const Context& context, Miss miss, store::FetchOwner owner,
                                   upstream::InterimSink& interim);
// For a stale entry that is being served meanwhile. It needs no waiter.
void refresh_in_background(const Context& context, Miss miss, store::FetchOwner owner);

}  // namespace proxy::lookup
