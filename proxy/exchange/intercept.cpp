#include "proxy/exchange/intercept.hpp"

namespace proxy::exchange {
namespace {

// In some protocols the server speaks first.
constexpr auto kFirstBytePatience = std::chrono::seconds(5);

Task<bool> starts_with_tls(Job& job, Channel& client) {
  for (const TimePoint deadline = job.loop().now() + kFirstBytePatience;;) {
    client.flush();
    if (const Bytes input = client.peek(1); !input.empty()) {
      const bool is_tls = input.front() == tls::kFirstByte;
      client.consume(0);
      co_return is_tls;
    }
    if (client.at_end() || client.read_failed() || job.expired(deadline)) co_return false;
    co_await job.wait_unless(client.has_input(), deadline);
  }
}

}  // namespace

bool may_intercept(const Context& context) {
  const tls::AuthorityPtr& authority = context.services.authority;
  return context.request.is_connect() && authority && context.site() != nullptr &&
         context.job.loop().unix_seconds() < tls::expiry_of(*authority) &&
         tls::covers(*authority, context.request.url.host);
}

Task<Result<Intercepted>> intercept(const Context& context, Channel& client, ReplyWriter& reply) {
  using State = tls::Session::Handshake;
  Job& job = context.job;
  const http::Url& url = context.request.url;
  const tls::SessionPtr session = tls::session_to_client(context.services.authority, url.host, url.port);
  client.send({reply.accept_connect()});
  const bool is_tls = co_await starts_with_tls(job, client);
  if (!is_tls) co_return Intercepted{};
  const TimePoint deadline = job.loop().now() + context.config->http.request_head_timeout;
  const State state =
      co_await context.services.upstream.handshaker.shake_hands(job, client, session, deadline);
  if (state == State::Declined) co_return Intercepted{nullptr, session->input};
  context.services.client_handshakes.count(state, *session);
  if (state == State::Done) co_return Intercepted{session, {}};
  if (state == State::Failed && context.services.failed_interceptions.allows(job.loop().now())) {
    log::warning(http::join("TLS with the client ", context.caller.client.ip_text(), " for ", url.endpoint,
                            " failed: ", session->problem,
                            "; does it trust the bundle.pem in https.ca_path?"));
  }
  co_return http::cut_off();
}

doors::Interception interception_of(const http::Request& connect) {
  doors::Interception interception{std::string(connect.url.endpoint), {}};
  if (connect.has(http::Name::ProxyAuthorization))
    interception.login_field =
        http::join("Proxy-Authorization: ", connect.get(http::Name::ProxyAuthorization), "\r\n");
  return interception;
}

}  // namespace proxy::exchange
