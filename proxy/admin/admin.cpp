#include "proxy/admin/admin.hpp"

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/read_until.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>

namespace proxy::admin {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using ErrorCode = boost::system::error_code;

constexpr std::size_t kHeadBytesMax = 16384;
constexpr long kVisitsMax = 128;
constexpr auto kVisitTime = std::chrono::seconds(30);

struct Port {
  tcp::acceptor acceptor;
  asio::steady_timer pause;
  Subject& server;
};

struct Visit {
  std::shared_ptr<Port> port;  // Its count is the number of visits.
  tcp::socket socket;
  asio::steady_timer limit;
  std::string text;
};

// A blank line, after CRLF or LF.
using Position = asio::buffers_iterator<asio::const_buffers_1>;
std::pair<Position, bool> find_end_of_head(Position first, Position last) {
  const std::string text(first, last);
  if (text.find("\n\r\n") != std::string::npos || text.find("\n\n") != std::string::npos) return {last, true};
  return {last - std::min<std::ptrdiff_t>(last - first, 2), false};
}

void serve(const std::shared_ptr<Visit>& visit) {
  visit->limit.async_wait([weak = std::weak_ptr(visit)](ErrorCode error) {
    if (const auto late = weak.lock(); late && !error) late->socket.close();
  });
  asio::async_read_until(visit->socket, asio::dynamic_buffer(visit->text, kHeadBytesMax), find_end_of_head,
                         [visit](ErrorCode error, std::size_t) {
                           if (error && error != asio::error::not_found) return;
                           visit->text = respond(visit->text, visit->port->server);
                           asio::async_write(visit->socket, asio::buffer(visit->text),
                                             [visit](ErrorCode, std::size_t) {});
                         });
}

void accept_next(const std::shared_ptr<Port>& port) {
  port->acceptor.async_accept([port](ErrorCode error, tcp::socket socket) {
    if (error) {
      // Most likely no descriptor is free, and trying again at once would spin.
      port->pause.expires_after(std::chrono::milliseconds(100));
      return port->pause.async_wait([port](ErrorCode) { accept_next(port); });
    }
    if (port.use_count() <= kVisitsMax) {
      serve(std::make_shared<Visit>(
          Visit{port, std::move(socket), asio::steady_timer(port->acceptor.get_executor(), kVisitTime), {}}));
    }
    accept_next(port);
  });
}

}  // namespace

Address start(asio::io_context& io, const Address& address, Subject& server) {
  try {
    const tcp::endpoint endpoint(asio::ip::make_address(address.ip_text()), address.port);
    const auto port =
        std::make_shared<Port>(Port{tcp::acceptor(io, endpoint), asio::steady_timer(io), server});
    accept_next(port);
    return address.with_port(port->acceptor.local_endpoint().port());
  } catch (const boost::system::system_error& error) {
    throw std::runtime_error("admin.listen: cannot listen on " + address.text() + ": " +
                             error.code().message());
  }
}

}  // namespace proxy::admin
