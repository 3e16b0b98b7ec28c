#pragma once

#include "proxy/exchange/context.hpp"

namespace proxy::exchange {

// Moves the fetch's body into the entry, in a job that belongs to no client.
void start_body_fill(const Context& context, const cache::EntryPtr& entry, upstream::FetchPtr fetch);

}  // namespace proxy::exchange
