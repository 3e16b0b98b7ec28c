#include "proxy/admin/admin.hpp"

#include <fcntl.h>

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
using Position =
    asio::buffers_iterator<decltype(asio::dynamic_buffer(std::declval<std::string&>()))::const_buffers_type>;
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
    if (!port->acceptor.is_open() && error) return;
    if (error) {
      // Most likely no descriptor is free, and trying again at once would spin.
      port->pause.expires_after(std::chrono::milliseconds(100));
      return port->pause.async_wait([port](ErrorCode) { accept_next(port); });
    }
    fcntl(socket.native_handle(), F_SETFD, FD_CLOEXEC);  // Or a successor would hold it open.
    if (port.use_count() <= kVisitsMax) {
      serve(std::make_shared<Visit>(
          Visit{port, std::move(socket), asio::steady_timer(port->acceptor.get_executor(), kVisitTime), {}}));
    }
    accept_next(port);
  });
}

}  // namespace

sdp::UniqueFd listen(const Address& address) {
  sdp::UniqueFd bound(socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int on = 1;
  const sdp::SocketAddress name = address.to_socket();
  if (!bound || setsockopt(bound.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      bind(bound.get(), name.get(), name.length) != 0 || ::listen(bound.get(), SOMAXCONN) != 0)
    throw std::system_error(errno, std::generic_category(),
                            "admin.listen: cannot listen on " + address.text());
  return bound;
}

std::shared_ptr<void> start(asio::io_context& io, int socket, Subject& server) {
  const tcp family = Address::of_socket(socket).value_or(Address{}).is_v4() ? tcp::v4() : tcp::v6();
  const auto port = std::make_shared<Port>(
      Port{tcp::acceptor(io, family, fcntl(socket, F_DUPFD_CLOEXEC, 0)), asio::steady_timer(io), server});
  accept_next(port);
  return {port.get(), [port](void*) {
            ErrorCode ignored;
            std::ignore = port->acceptor.close(ignored);
          }};
}

}  // namespace proxy::admin
