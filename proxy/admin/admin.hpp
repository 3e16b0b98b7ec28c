// The admin port: a small HTTP server on the main thread, one request to a connection.
#pragma once

#include "proxy/admin/connection_row.hpp"

namespace boost::asio {
class io_context;
}

namespace proxy::admin {

// What the port tells of.
class Subject {
 public:
  [[nodiscard]] virtual bool ready() const = 0;
  virtual std::string metrics_text() = 0;
  // The heaviest, heaviest first.
  virtual std::vector<ConnectionRow> connections(std::size_t limit) = 0;

 protected:
  ~Subject() = default;
};

// Serves until `io` stops, and returns the address bound. Throws std::runtime_error if it cannot listen.
Address start(boost::asio::io_context& io, const Address& address, Subject& server);

// The whole reply to a request head.
std::string respond(Bytes head, Subject& server);

}  // namespace proxy::admin
