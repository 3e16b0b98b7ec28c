// What a reply from the origin does to the cache.
#pragma once

#include "proxy/exchange/context.hpp"

namespace proxy::exchange {

// What the cache had for a request, and what the request asks of it.
struct Miss {
  const cache::Directives& asked;
  Stored stale;  // May be empty.
  cache::Ticket ticket;
  bool whole = false;  // The request's own range and conditions do not matter.
};

struct Fetched {
  Result<Answer> answer;
  cache::FillOutcome outcome;  // For those who waited.
};

// Fetches or validates, and stores what may be stored.
Task<Fetched> fetch_and_store(const Context& context, Miss miss, upstream::InterimSink* interim);
// The stale reply in place of a failure, where the rules allow that.
Result<Answer> cover_failure(const Context& context, Miss miss, const http::Failure& failure);
// Fetches with no look in the cache. Invalidates what the request changed, and stores a POST's reply that
// asks for it.
Task<Result<Answer>> answer_past_cache(const Context& context, const upstream::Order& order);

}  // namespace proxy::exchange
