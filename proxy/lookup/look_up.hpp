// Decides between the cache, another request's fetch and a fetch of our own.
#pragma once

#include "proxy/lookup/answer.hpp"

namespace proxy::lookup {

bool is_for_the_cache(const Context& context);
// What the request asks of the cache, and what the rules say of its URL.
rfc9111::Directives directives_of(const Context& context);
// Such as a commit's, so that its path leads to the same file for good.
bool names_a_hash(const Context& context);
// For a request that says only-if-cached.
http::Failure not_cached();
Task<Result<Answer>> answer_through_cache(const Context& context, upstream::InterimSink& interim);
// Fetches with no look in the cache. Invalidates what the request changed, and stores a POST's reply that
// asks for it.
Task<Result<Answer>> answer_past_cache(const Context& context, const upstream::Order& order);

}  // namespace proxy::lookup
