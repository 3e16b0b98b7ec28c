// Sends the request upstream, and reads until the final reply's head.
#include "proxy/exchange/exchange.hpp"
#include "proxy/server/worker.hpp"

namespace proxy {

using http::Framing;
using http::Name;
using http::NameSet;

Task Exchange::fetch() {
  if (!config_->upstream.parents.empty()) co_await choose_route();
  const Framing& framing = request_.framing;
  const bool idempotent = request_.is_idempotent() || request_.is_connect();
  if (framing.has_body() && framing.kind == Framing::Length && framing.length <= Channel::kReadBytes) {
    // A small body that is here already leaves with the head.
    const Bytes input = client_->peek(framing.length);
    state_.body_read = input.size() == framing.length;
    if (state_.body_read) small_body_ = input;
    client_->consume(small_body_.size());
  }
  const bool streamed = framing.has_body() && !state_.body_read;
  // What could be sent again but is not kept gets a new connection, which cannot have died in the pool.
  bool fresh = request_.is_connect() || (idempotent && streamed);
  for (;;) {
    const bool connected = co_await connect(fresh);
    if (!connected) co_return false;
    state_.record.upstream = state_.upstream->address;
    if (request_.is_connect() && parent() == nullptr) co_return true;
    Channel& upstream = *state_.upstream->channel;
    write_request_head();
    state_.requested_ms = loop().unix_ms();
    if (streamed) {
      upload_.emplace(loop(), BodyReader(*client_, framing), upstream, framing.kind == Framing::Chunked,
                      out_);
      state_.upload = Pump::State::Waiting;
    } else {
      upstream.send({out_, small_body_});
    }
    const bool answered = co_await read_response();
    if (answered) co_return true;
    if (streamed || !idempotent || !state_.upstream_died) co_return false;
    fresh = state_.upstream->reused && !state_.heard_upstream;
    if (!fresh && !pass_over_parent()) co_return false;
    ++worker_.counters.upstream_retries;
    state_.failure.reset();
    state_.upstream_died = false;
    response_.clear();
  }
}

void Exchange::write_request_head() {
  const http::Url& url = request_.url;
  out_.assign(request_.method).append(" ");
  const bool whole_server = !url.has_path && request_.method == "OPTIONS";
  if (request_.is_connect()) {
    out_.append(url.endpoint);
  } else if (parent() != nullptr) {
    http::append(out_, "http://", url.authority, whole_server ? Bytes{} : url.path);
  } else {
    out_.append(whole_server ? "*" : url.path);
  }
  http::append(out_, " HTTP/1.1\r\nHost: ", url.authority, "\r\n");

  NameSet omitted{Name::Host};
  if (request_.minor_version == 0) omitted.add(Name::Expect);
  if (config_->http.forwarded_for != ForwardedFor::Pass) omitted.add(Name::XForwardedFor);
  if (config_->http.forwarded_for == ForwardedFor::Append) {
    const auto earlier = request_.combined("x-forwarded-for");
    http::append(out_, "X-Forwarded-For: ", earlier ? *earlier + ", " : "", state_.record.client.ip_text(),
                 "\r\n");
  }
  if (const auto hops = request_.max_forwards()) {
    omitted.add(Name::MaxForwards);
    http::append(out_, "Max-Forwards: ", *hops - 1, "\r\n");
  }
  if (state_.validating) {
    // We ask about our own copy, and answer the client's conditions from the result.
    omitted = omitted | NameSet{Name::IfNoneMatch, Name::IfModifiedSince};
    const http::Response& stored = state_.entry->response;
    if (stored.has(Name::ETag)) http::append(out_, "If-None-Match: ", stored.get(Name::ETag), "\r\n");
    if (stored.has(Name::LastModified))
      http::append(out_, "If-Modified-Since: ", stored.get(Name::LastModified), "\r\n");
  }
  if (connection_ == nullptr)
    omitted = omitted | NameSet{Name::Range, Name::IfRange, Name::IfNoneMatch, Name::IfModifiedSince};
  request_.append_fields(out_, omitted);

  http::append(out_, "Via: 1.", request_.minor_version, " ", config_->http.via_name, "\r\n");
  if (parent() != nullptr && !parent()->authorization.empty())
    http::append(out_, "Proxy-Authorization: ", parent()->authorization, "\r\n");
  if (request_.wants_upgrade())
    http::append(out_, "Connection: upgrade\r\nUpgrade: ", request_.combined("upgrade").value_or(""), "\r\n");
  if (request_.has_member(Name::Te, "trailers")) out_.append("Connection: te\r\nTE: trailers\r\n");
  if (request_.framing.kind == Framing::Length)
    http::append(out_, "Content-Length: ", request_.framing.length, "\r\n");
  out_.append(request_.framing.kind == Framing::Chunked ? "Transfer-Encoding: chunked\r\n\r\n" : "\r\n");
}

// False if the client's body is at fault. An origin that stops reading may still answer.
bool Exchange::run_upload() {
  if (!upload_) state_.upstream->channel->flush();
  if (!upload_ || state_.upload > Pump::State::Yielding) return true;
  state_.upload = upload_->run();
  state_.body_read = upload_->body().done();
  if (state_.upload == Pump::State::Yielding) wake();
  return state_.upload != Pump::State::SourceFailed;
}

Task Exchange::read_response() {
  Channel& upstream = *state_.upstream->channel;
  Stall stall;
  for (;;) {
    if (!run_upload()) {
      upstream.abort();
      co_return fail(http::bad_request(
          http::join("the request body is malformed: ", upload_ ? upload_->body().problem() : "")));
    }
    // Interim replies wait for a slow client like any others.
    const bool may_read = client_->flush() || client_->error() != 0;
    const Bytes input = may_read ? upstream.peek(Channel::kReadBytes) : Bytes{};
    if (!input.empty()) {
      upstream.consume(response_.gather(input));
      state_.heard_upstream = true;
      if (!take_response_head()) co_return false;
      if (response_.complete()) co_return true;
      if (response_.text.empty()) co_await yield();
      continue;
    }
    if (upstream.at_end() || upstream.read_failed()) {
      state_.upstream_died = true;
      co_return fail({502, "connection_terminated",
                      http::join(state_.upstream->key, " closed the connection before it replied")});
    }
    // A leader goes on without its client, as others may be waiting. So does an upload that we have received.
    const bool uploading = state_.upload <= Pump::State::Yielding;
    if (client_->error() != 0 && !state_.lead && !uploading) co_return false;
    const bool awaits_client =
        state_.upload == Pump::State::Waiting && !state_.body_read && !client_->has_input();
    const TimePoint deadline =
        stall.deadline(loop().now(), bytes_moved(),
                       awaits_client ? config_->http.idle_timeout : config_->upstream.response_timeout);
    if (expired(deadline)) {
      if (awaits_client)
        co_return fail(
            http::bad_request("the request body paused for longer than http.idle_timeout_ms", 408));
      co_return fail(
          {504, "http_response_timeout",
           http::join(state_.upstream->key, " did not reply within upstream.response_timeout_ms")});
    }
    co_await wait(deadline);
  }
}

// Leaves a final head complete. An interim one is passed on and cleared.
bool Exchange::take_response_head() {
  if (response_.text.size() > config_->http.header_bytes_max)
    return fail(http::bad_reply("the reply's head is larger than http.header_bytes_max"));
  if (const Bytes start = Bytes(response_.text).substr(0, 5); !Bytes("HTTP/").starts_with(start)) {
    return fail(http::bad_reply("the reply is not HTTP: it begins " + http::excerpt(response_.text)));
  }
  if (!response_.complete()) return true;
  if (auto failure = response_.parse(request_.is_head())) return fail(std::move(*failure));
  if (response_.status == 101 && !request_.wants_upgrade())
    return fail(http::bad_reply("the origin switched protocols unasked"));
  if (response_.status == 407 && parent() != nullptr)
    return fail(http::bad_reply("the parent " + parent()->name + " refused our credentials"));
  // These schemes log in the connection, not the request, so no other client may have it next.
  const Bytes credentials = request_.get(Name::Authorization);
  for (const Bytes scheme : {"NTLM", "Negotiate"}) {
    response_.keep_alive &= !http::equals_ignoring_case(credentials.substr(0, scheme.size()), scheme);
  }
  if (!response_.is_interim()) return true;
  if (request_.minor_version >= 1) {
    out_.clear();
    response_.append_status_line(out_);
    response_.append_fields(out_);
    client_->send({out_, "\r\n"});
  }
  response_.clear();
  return true;
}

}  // namespace proxy
