#pragma once

#include "proxy/exchange/reply_writer.hpp"

namespace proxy::exchange {

// Carries both directions of a CONNECT or an upgrade, until both have ended.
Task<Result<>> run_tunnel(const Context& context, Channel& client, upstream::Fetch& fetch,
                          ReplyWriter& reply);

}  // namespace proxy::exchange
