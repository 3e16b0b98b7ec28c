// Decides between the cache, another request's fetch and a fetch of our own.
#pragma once

#include "proxy/exchange/context.hpp"

namespace proxy::exchange {

bool is_for_the_cache(const Context& context);
// What the request asks of the cache, and what the rules say of its URL.
cache::Directives directives_of(const Context& context);
// For a request that says only-if-cached.
http::Failure not_cached();
Task<Result<Answer>> answer_through_cache(const Context& context, upstream::InterimSink& interim);

}  // namespace proxy::exchange
