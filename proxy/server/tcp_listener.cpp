#include "proxy/server/tcp_listener.hpp"

#include <netinet/tcp.h>

#include <cerrno>

#include "proxy/io/tcp_channel.hpp"
#include "proxy/server/worker.hpp"

namespace proxy {
namespace {

sdp::UniqueFd bound_socket(const Address& address, bool share_port) {
  sdp::UniqueFd bound(socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const auto enable = [&bound](int level, int option) {
    const int on = 1;
    return setsockopt(bound.get(), level, option, &on, sizeof on) == 0;
  };
  const auto name = address.to_socket();
  TcpChannel::limit_unsent(bound.get(), TcpChannel::kUnsentBytesMax);
  const bool ready = bound && enable(SOL_SOCKET, SO_REUSEADDR) && enable(IPPROTO_TCP, TCP_NODELAY) &&
                     (address.is_v4() || enable(IPPROTO_IPV6, IPV6_V6ONLY)) &&
                     (!share_port || enable(SOL_SOCKET, SO_REUSEPORT)) &&
                     bind(bound.get(), name.get(), name.length) == 0;
  return ready ? std::move(bound) : sdp::UniqueFd{};
}

}  // namespace

std::vector<sdp::UniqueFd> listen_tcp(Address& address, unsigned count,
                                      std::vector<sdp::UniqueFd> inherited) {
  std::vector<sdp::UniqueFd> sockets = std::move(inherited);
  if (sockets.empty()) {
    // Bound once without SO_REUSEPORT, or a second proxy would silently take half of the first one's clients.
    const sdp::UniqueFd probe = bound_socket(address, false);
    if (!probe) return {};
    address = Address::of_socket(probe.get()).value_or(address);
  }
  while (sockets.size() < count) {
    sockets.push_back(bound_socket(address, true));
    if (!sockets.back() || listen(sockets.back().get(), INT32_MAX) != 0) return {};
  }
  return sockets;
}

TcpListener::TcpListener(Worker& worker, sdp::UniqueFd socket) : worker_(worker), socket_(std::move(socket)) {
  worker_.loop().poller().add(socket_.get(), EPOLLIN, *this);
}

TcpListener::~TcpListener() { worker_.loop().poller().remove(socket_.get(), *this); }

void TcpListener::on_events(std::uint32_t /*events*/) {
  for (int count = 0; count < 64 && accept_one();) ++count;
}

void TcpListener::accept_backlog() {
  for (int count = 0; count < SOMAXCONN && accept_one();) ++count;
}

bool TcpListener::accept_one() {
  sdp::SocketAddress peer;
  sdp::UniqueFd client(accept4(socket_.get(), peer.get(), &peer.length, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (client) {
    worker_.accept(std::move(client), Address::from(peer.get()).value_or(Address{}));
    return true;
  }
  if (errno != EMFILE && errno != ENFILE) return false;
  if (worker_.upstream.pool.drop_oldest()) return true;
  const bool refused = spare_.hang_up_on_next(socket_.get());
  if (refused) worker_.count_refusal(Transport::Tcp, Refusal::Descriptors);
  return refused;
}

}  // namespace proxy
