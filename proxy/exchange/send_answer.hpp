// Makes the head for each kind of answer, and gives it to the writer with its body. False if it was cut
// short.
#pragma once

#include "proxy/exchange/reply_writer.hpp"
#include "proxy/lookup/answer.hpp"

namespace proxy::exchange {

inline Result<> whole_or_cut(bool whole) { return whole ? Result<>{} : Result<>(http::cut_off()); }

// PURGE, and a request that may go no further.
bool is_for_us(const http::Request& request);
Task<bool> send_own_answer(const Context& context, ReplyWriter& reply);
// `pinned` has the bytes that are to go out, if the cache lacks them.
Task<bool> send_stored(const Context& context, lookup::Answer& answer, ReplyWriter& reply,
                       BodySource* pinned = nullptr);
Task<bool> send_forwarded(const Context& context, upstream::Fetch& fetch, ReplyWriter& reply);

// These begin the head of a stored reply.
void append_not_modified(std::string& out, const http::Response& stored);
void append_partial(std::string& out, const http::Response& stored, const rfc9111::Slice& slice,
                    std::uint64_t length);
void append_cache_status(std::string& out, const Context& context, bool newly_stored);
// The status line and end-to-end fields of the origin's reply, with our Date and Via.
void append_forwarded_head(std::string& out, const Context& context, const http::Response& response);

}  // namespace proxy::exchange
