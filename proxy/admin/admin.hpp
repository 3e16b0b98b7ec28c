// The admin port: a small HTTP server on the main thread, one request to a connection.
#pragma once

#include "proxy/common.hpp"

namespace boost::asio {
class io_context;
}

namespace proxy {
class Server;
}

namespace proxy::admin {

// Serves until `io` stops, and returns the address bound. Throws std::runtime_error if it cannot listen.
Address start(boost::asio::io_context& io, const Address& address, Server& server);

// The whole reply to a request head.
std::string respond(Bytes head, Server& server);

}  // namespace proxy::admin
