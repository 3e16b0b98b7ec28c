// A request that is being pinned, or is for an origin that a pin has. The origin decides, as always; the pins
// hear what it says, and answer only if it says nothing.
#pragma once

#include "proxy/exchange/reply_writer.hpp"
#include "proxy/pins/recording.hpp"

namespace proxy::exchange {

bool concerns_pins(const Context& context, const pins::Recording* recording);
Task<Result<>> respond_with_pins(const Context& context, const upstream::Order& order, bool is_cached,
                                 pins::Recording* recording, ReplyWriter& reply);

}  // namespace proxy::exchange
