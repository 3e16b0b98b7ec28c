#pragma once

#include "proxy/exchange/reply_writer.hpp"

namespace proxy::exchange {

// Carries both directions of a CONNECT or an upgrade, until both have ended. `read_ahead` goes up first.
Task<Result<>> run_tunnel(const Context& context, Channel& client, upstream::Fetch& fetch, ReplyWriter& reply,
                          Bytes read_ahead = {});

}  // namespace proxy::exchange
