// A connection from another member of the cluster: its greeting, then its questions, one at a time.
#pragma once

#include "proxy/exchange/reply_writer.hpp"

namespace proxy::exchange {

// Of a request whose URL has yet to be parsed.
bool is_member_greeting(const http::Request& request, const Config& config);
// A failure with a page is for a greeting that proves nothing.
Task<Result<>> serve_member(const Context& greeting, Channel& client, ReplyWriter& reply);

}  // namespace proxy::exchange
