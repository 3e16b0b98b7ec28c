// Answers a CONNECT for a listed host ourselves, with a certificate of the operator's CA.
#pragma once

#include "proxy/exchange/reply_writer.hpp"

namespace proxy::exchange {

struct Intercepted {
  tls::SessionPtr session;  // Null if the client does not want HTTP/1.1 over TLS, and so needs a tunnel.
  std::string read_ahead;   // What that must send first.
};

bool may_intercept(const Context& context);
// Tells the client that its tunnel is open, whatever comes of it.
Task<Result<Intercepted>> intercept(const Context& context, Channel& client, ReplyWriter& reply);
doors::Interception interception_of(const http::Request& connect);

}  // namespace proxy::exchange
