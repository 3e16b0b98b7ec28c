// Makes the head for each kind of answer, and gives it to the writer with its body. False if it was cut
// short.
#pragma once

#include "proxy/exchange/reply_writer.hpp"
#include "proxy/lookup/answer.hpp"

namespace proxy::exchange {

// PURGE, and a request that may go no further.
bool is_for_us(const http::Request& request);
Task<bool> send_own_answer(const Context& context, ReplyWriter& reply);
Task<bool> send_stored(const Context& context, lookup::Answer& answer, ReplyWriter& reply);
Task<bool> send_forwarded(const Context& context, upstream::Fetch& fetch, ReplyWriter& reply);

// The status line and end-to-end fields of the origin's reply, with our Date and Via.
void append_forwarded_head(std::string& out, const Context& context, const http::Response& response);

}  // namespace proxy::exchange
