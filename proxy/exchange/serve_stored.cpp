// Sends a stored response. The body is copied at most once: from the cache into the socket or send buffer.
#include "proxy/cache/conditional.hpp"
#include "proxy/exchange/exchange.hpp"
#include "proxy/server/worker.hpp"

namespace proxy {
namespace {

using http::Name;
using BodyState = cache::Body::State;

constexpr std::size_t kTurnBytes = std::size_t{256} * 1024;
constexpr http::NameSet kInNotModified{Name::CacheControl, Name::ContentLocation, Name::Date, Name::ETag,
                                       Name::Expires,      Name::LastModified,    Name::Vary, Name::Via};

}  // namespace

Task Exchange::serve_stored() {
  const cache::Entry& entry = *state_.entry;
  const http::Response& stored = entry.response;
  auto length = entry.body->length();
  const cache::Slice slice = length ? cache::select_range(request_, stored, *length) : cache::Slice{};
  int& status = state_.record.status;
  if (request_.method != "POST" && cache::is_not_modified(request_, stored)) {
    status = 304;
    out_ = "HTTP/1.1 304 Not Modified\r\n";
    for (const http::Field& field : stored.fields) {
      if (kInNotModified.has(field.id)) http::append_field(out_, field);
    }
  } else if (length && slice.kind == cache::Slice::Unsatisfiable) {
    return send_page(416, {}, http::join("Content-Range: bytes */", *length, "\r\n"));
  } else if (length && slice.kind == cache::Slice::Part) {
    status = 206;
    out_ = "HTTP/1.1 206 Partial Content\r\n";
    stored.append_fields(out_, {Name::ContentRange});
    http::append(out_, "Content-Range: bytes ", slice.first, "-", slice.first + slice.count - 1, "/", *length,
                 "\r\n");
    state_.cursor.advance(slice.first);
    length = slice.count;
  } else {
    status = stored.status;
    out_ = entry.head();
  }
  // The client whose request was answered by the origin gets what was withheld from the cache, too.
  const bool from_origin = state_.stored || state_.record.cache == log::CacheResult::Revalidated;
  if (from_origin) cache::Entry::append_withheld(out_, response_);
  if (!from_origin || response_.has(Name::Age))
    http::append(out_, "Age: ", entry.age(loop().unix_ms()), "\r\n");
  append_cache_status();
  const bool never_has_body = status == 304 || status == 204;
  const bool has_body = !never_has_body && !request_.is_head();
  // Trailers can only follow chunks.
  if (has_body && status != 206 && request_.minor_version >= 1 && length && entry.body->has_trailers())
    length.reset();
  end_head(never_has_body ? std::nullopt : length, has_body);
  return stream_stored(has_body ? length.value_or(UINT64_MAX) : 0);
}

Task Exchange::stream_stored(std::uint64_t left) {
  cache::Body& body = *state_.entry->body;
  Alarm alarm(*this);
  Stall stall;
  Bytes head = out_;
  bool subscribed = false;
  for (std::size_t sent_in_turn = 0; client_->error() == 0;) {
    // Read before the bytes, so that "complete" covers all that the cursor shows.
    const BodyState state = body.state();
    const Bytes data = state_.cursor.available().substr(0, left);
    const bool last = data.size() == left && left <= kTurnBytes;
    std::size_t sent = 0;
    if (!head.empty() || (!data.empty() && client_->flush())) {
      if (last && !state_.keep_alive) client_->expect_close();
      sent = state_.chunked ? send_chunk(head, data) : send_stored(head, data);
      head = {};
    }
    state_.cursor.advance(sent);
    left -= sent;
    sent_in_turn += sent;
    if (left == 0 || (data.empty() && state == BodyState::Complete)) {
      if (state_.chunked) client_->send({"0\r\n", body.trailers(), "\r\n"});
      if (client_->flush()) co_return client_->error() == 0;
      co_return co_await flush_client();
    }
    if (state == BodyState::Failed && data.empty()) co_return false;
    if (sent_in_turn >= kTurnBytes) {
      sent_in_turn = 0;
      co_await yield();
    }
    if (sent > 0) continue;
    if (data.empty() && !std::exchange(subscribed, true)) {
      body.progress.subscribe(alarm);
      body.reader_moved.signal();
      continue;
    }
    // While the body is what we wait for, the filler's timeout applies.
    const bool flushed = client_->flush();
    const TimePoint deadline = data.empty() && flushed
                                   ? kNever
                                   : stall.deadline(loop().now(), bytes_moved(), config_->http.idle_timeout);
    if (expired(deadline) || client_->error() != 0) break;
    co_await wait(deadline);
    subscribed = false;
  }
  co_return false;
}

std::size_t Exchange::send_stored(Bytes head, Bytes data) {
  auto& advert = state_.advert;
  if (advert && !advert->ended()) return 0;
  if (const std::size_t taken = advert ? std::exchange(advert, nullptr)->taken() : 0; taken > 0) {
    client_->bytes_out += taken;
    return taken;
  }
  if (sdp::Stream* stream = client_->stream(); stream != nullptr && stream->would_advertise(data.size())) {
    client_->send({std::exchange(head, {})});
    if (client_->flush()) advert = stream->advertise(data, state_.cursor.owner());
    if (advert) return 0;
  }
  return client_->offer(head, data.substr(0, kTurnBytes));
}

std::size_t Exchange::send_chunk(Bytes head, Bytes data) {
  data = data.substr(0, Channel::kReadBytes);
  const ChunkSize size(data.size());
  data.empty() ? client_->send({head}) : client_->send({head, size.text(), data, "\r\n"});
  return data.size();
}

}  // namespace proxy
