// The admin port: a small HTTP server on the main thread, one request to a connection.
#pragma once

#include <memory>

#include "proxy/admin/connection_row.hpp"
#include "sdp/base/unique_fd.hpp"

namespace boost::asio {
class io_context;
}

namespace proxy::admin {

// What the port tells of.
class Subject {
 public:
  [[nodiscard]] virtual bool ready() const = 0;
  virtual std::string metrics_text() = 0;
  virtual std::vector<ConnectionRow> connections(std::size_t limit, Order order) = 0;
  // What the status page needs that is no number.
  virtual nlohmann::ordered_json status() = 0;
  // Whether the port may tell users and URLs.
  [[nodiscard]] virtual bool shows_requests() const { return false; }

 protected:
  ~Subject() = default;
};

// Throws std::runtime_error.
sdp::UniqueFd listen(const Address& address);
// Takes visitors from a copy of that socket until the result is destroyed.
std::shared_ptr<void> start(boost::asio::io_context& io, int socket, Subject& server);

// The whole reply to a request head.
std::string respond(Bytes head, Subject& server);

}  // namespace proxy::admin
