#include "proxy/upstream/secure.hpp"

#include "proxy/http/response.hpp"
#include "proxy/tls/tls_channel.hpp"

namespace proxy::upstream {
namespace {

Task<Result<>> tunnel_through_parent(Job& job, Channel& channel, const SecureOrder& order,
                                     TimePoint deadline) {
  const Parent& parent = *order.parent;
  const Bytes endpoint = order.url.endpoint;
  std::string head = http::join("CONNECT ", endpoint, " HTTP/1.1\r\nHost: ", endpoint, "\r\nVia: 1.1 ",
                                order.config.http.via_name, "\r\n");
  if (!parent.authorization.empty())
    http::append(head, "Proxy-Authorization: ", parent.authorization, "\r\n");
  channel.send({head, "\r\n"});

  const std::string who = "the parent " + parent.name;
  http::Response reply;
  while (!reply.complete()) {
    channel.flush();
    const Bytes input = channel.peek(Channel::kReadBytes);
    if (!input.empty()) channel.consume(reply.gather(input));
    if (reply.text.size() > order.config.http.header_bytes_max)
      co_return http::bad_reply(who + " sent a head larger than http.header_bytes_max");
    if (!input.empty()) continue;
    if (channel.at_end() || channel.read_failed()) {
      http::Failure failure{502, "connection_terminated", who + " closed the connection before it replied"};
      if (channel.read_failed()) mark_down(parent, order.config, job.loop().now(), failure.cause);
      co_return failure;
    }
    if (job.expired(deadline) || (order.watch != nullptr && order.watch->gives_up()))
      co_return http::Failure{504, "http_response_timeout", who + " does not answer"};
    const TimePoint next_look = order.watch != nullptr ? order.watch->next_look() : kNever;
    co_await job.wait(std::min(deadline, next_look));
  }
  if (auto failure = reply.parse(true)) co_return std::move(*failure);
  if (reply.status == 407) co_return http::bad_reply(who + " refused our credentials");
  if (reply.status / 100 == 2) co_return Result<>{};
  std::string cause = http::join(who, " answered ", reply.status, " to CONNECT ", endpoint);
  co_return reply.status == 403 ? http::denied(std::move(cause)) : http::bad_reply(std::move(cause));
}

http::Failure failure_to_shake_hands(tls::Session::Handshake state, const tls::Session& session,
                                     Bytes endpoint) {
  using State = tls::Session::Handshake;
  if (state == State::NeedsInput) {
    return {504, "connection_timeout",
            http::join(endpoint, " did not finish a TLS handshake within upstream.connect_timeout_ms")};
  }
  if (state == State::BadCertificate) {
    return {502, "tls_certificate_error",
            http::join("the certificate of ", endpoint, " is not trusted: ", session.problem)};
  }
  return {502, "tls_protocol_error",
          http::join("the TLS handshake with ", endpoint, " failed: ", session.problem)};
}

}  // namespace

Task<Result<>> make_secure(Job& job, Services& services, Connection& connection, const SecureOrder& order) {
  const TimePoint deadline = job.loop().now() + order.config.upstream.connect_timeout;
  if (order.parent != nullptr) {
    const Result<> opened = co_await tunnel_through_parent(job, *connection.channel, order, deadline);
    if (!opened) co_return opened;
  }
  connection.trust = services.trust;
  tls::SessionPtr session = tls::session_to_origin(connection.trust, order.url.host, order.url.port);
  const auto state = co_await services.handshaker.shake_hands(job, *connection.channel, session, deadline);
  services.counters.handshakes.count(state, *session);
  if (state != tls::Session::Handshake::Done)
    co_return failure_to_shake_hands(state, *session, order.url.endpoint);
  connection.channel =
      std::make_unique<tls::TlsChannel>(job.loop(), std::move(connection.channel), std::move(session));
  connection.channel->actor = &job;
  co_return Result<>{};
}

}  // namespace proxy::upstream
