// One request to a running proxy, for the subcommands that talk to one.
#pragma once

#include "proxy/common.hpp"

namespace proxy::cli {

// "host:port". Throws std::runtime_error.
Address resolve_endpoint(const std::string& text);

struct Answer {
  int status = 0;
  std::string server;
  std::string body;
};

// `request` must ask for the connection to close. Throws std::runtime_error.
Answer ask(const Address& address, Transport transport, Bytes request);

}  // namespace proxy::cli
