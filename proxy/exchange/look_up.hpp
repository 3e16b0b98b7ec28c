// Decides between the cache, another request's fetch and a fetch of our own.
#pragma once

#include "proxy/exchange/context.hpp"

namespace proxy::exchange {

bool is_for_the_cache(const http::Request& request);
Task<Result<Answer>> answer_through_cache(const Context& context, upstream::InterimSink& interim);

}  // namespace proxy::exchange
