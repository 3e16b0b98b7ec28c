#include "sdp/preload/bridge.hpp"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include "sdp/preload/runtime.hpp"

namespace sdp::preload {
namespace {

using Bridges = List<Bridge, &Bridge::hook>;
Bridges* bridges = nullptr;
std::uint64_t bytes_moved = 0;

Bridges& all() { return *(bridges != nullptr ? bridges : bridges = new Bridges); }

void reset_on_close(int fd, bool reset) {
  const linger option{reset ? 1 : 0, 0};
  setsockopt(fd, SOL_SOCKET, SO_LINGER, &option, sizeof option);
}

UniqueFd connect_through(int fd, int family, const Address& loopback) {
  const UniqueFd listener(socket(loopback.family(), SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const SocketAddress any_port = loopback.to_socket();
  if (!listener || bind(listener.get(), any_port.get(), any_port.length) != 0 ||
      ::listen(listener.get(), 8) != 0)
    return {};
  const SocketAddress target = Address::of_socket(listener.get()).value_or(loopback).to_socket(family);
  if (connect(fd, target.get(), target.length) != 0 && errno != EINPROGRESS) return {};
  const auto ours = Address::of_socket(fd);
  for (pollfd pending{listener.get(), POLLIN, 0}; ours && (poll(&pending, 1, 1000) > 0 || errno == EINTR);
       errno = 0) {
    SocketAddress peer;
    UniqueFd accepted(accept4(listener.get(), peer.get(), &peer.length, SOCK_CLOEXEC | SOCK_NONBLOCK));
    // Any process could have connected first.
    if (!accepted || Address::from(peer.get()) == ours) return accepted;
  }
  return {};
}

}  // namespace

UniqueFd Bridge::connect_descriptor(int fd, int family) {
  UniqueFd ours = connect_through(fd, family, Address::loopback_v4());
  if (!ours && family == AF_INET6) ours = connect_through(fd, family, Address::loopback_v6());
  const int on = 1;
  setsockopt(ours.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  reset_on_close(ours.get(), true);  // So that our death is no clean end.
  return ours;
}

void Bridge::start(std::unique_ptr<Outlet> outlet, UniqueFd socket) {
  (new Bridge(std::move(outlet), std::move(socket)))->pump();
}

Bridge::Bridge(std::unique_ptr<Outlet> outlet, UniqueFd socket)
    : outlet_(std::move(outlet)), socket_(std::move(socket)) {
  all().push_back(*this);
  outlet_->stream->observe(this);
  if (socket_) Runtime::running()->poller.add(socket_.get(), EPOLLIN | EPOLLOUT | EPOLLET, *this);
}

Bridge::~Bridge() {
  if (socket_) Runtime::running()->poller.remove(socket_.get(), *this);
}

void Bridge::pump() {
  Stream& stream = *outlet_->stream;
  const std::size_t before = outlet_->unsent();
  sending_ = !outlet_->drain();
  bytes_moved += before - outlet_->unsent();
  if (!socket_) {
    if (!sending_ || stream.unread() > 0) delete this;
    return;
  }
  const bool broken = !pump_to_program() || (!sending_ && !pump_to_peer());
  const bool failed = stream.error() != 0 && stream.unread() == 0;
  if (!broken && !failed && !(told_end_ && heard_end_)) return;
  if (broken) stream.abort();
  if (told_end_) reset_on_close(socket_.get(), false);
  delete this;
}

bool Bridge::pump_to_program() {
  Stream& stream = *outlet_->stream;
  while (stream.unread() > 0) {
    std::array<iovec, 32> pieces{};
    const msghdr message{.msg_iov = pieces.data(), .msg_iovlen = stream.peek(pieces)};
    const ssize_t count = sendmsg(socket_.get(), &message, MSG_NOSIGNAL);
    if (count < 0) return errno == EAGAIN;
    stream.consume(count);
    bytes_moved += count;
  }
  if (stream.peer_finished() && !std::exchange(told_end_, true)) shutdown(socket_.get(), SHUT_WR);
  return true;
}

bool Bridge::pump_to_peer() {
  while (!heard_end_) {
    char first = 0;
    const ssize_t waiting = recv(socket_.get(), &first, 1, MSG_PEEK);
    if (waiting < 0) return errno == EAGAIN;
    heard_end_ = waiting == 0;
    if (heard_end_) break;
    const Buffer room = outlet_->stream->reserve(SIZE_MAX);
    sending_ = room.empty();
    if (sending_) return true;
    const ssize_t count = std::max<ssize_t>(0, recv(socket_.get(), room.data(), room.size(), 0));
    outlet_->stream->commit(count);
    bytes_moved += count;
  }
  outlet_->shutdown();
  return true;
}

Bridge::Census Bridge::census() {
  Census census{.bytes_moved = bytes_moved};
  for (const Bridge& bridge : all()) {
    const Link* link = bridge.outlet_->stream->link();
    if (bridge.sending_) ++census.sending;
    if (!bridge.socket_ || bridge.heard_end_) continue;
    ++census.open;
    if (link != nullptr && link->transport() == Transport::Verbs) ++census.on_verbs;
  }
  return census;
}

void Bridge::reset_all() {
  while (const Bridge* bridge = all().dequeue()) {
    if (!bridge->heard_end_) bridge->outlet_->stream->abort();
    delete bridge;
  }
}

void Bridge::abandon_all() { bridges = nullptr; }

}  // namespace sdp::preload
