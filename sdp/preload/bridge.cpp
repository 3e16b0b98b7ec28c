#include "sdp/preload/bridge.hpp"

#include <sys/socket.h>

namespace sdp::preload {
namespace {

using Bridges = List<Bridge, &Bridge::hook>;
Bridges* bridges = nullptr;
std::uint64_t bytes_moved = 0;

Bridges& all() { return *(bridges != nullptr ? bridges : bridges = new Bridges); }

}  // namespace

void Bridge::start(std::unique_ptr<Outlet> outlet, std::unique_ptr<BridgeSocket> socket) {
  (new Bridge(std::move(outlet), std::move(socket)))->pump();
}

Bridge::Bridge(std::unique_ptr<Outlet> outlet, std::unique_ptr<BridgeSocket> socket)
    : outlet_(std::move(outlet)), socket_(std::move(socket)) {
  all().push_back(*this);
  outlet_->stream->observe(this);
  if (socket_) socket_->watch(*this);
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
  if (told_end_) socket_->reset_on_close(false);
  delete this;
}

bool Bridge::pump_to_program() {
  Stream& stream = *outlet_->stream;
  stream.gather_bypassed();
  while (stream.unread() > 0) {
    std::array<iovec, 32> pieces{};
    const msghdr message{.msg_iov = pieces.data(), .msg_iovlen = stream.peek(pieces)};
    const ssize_t count = socket_->use([&](int fd) { return sendmsg(fd, &message, MSG_NOSIGNAL); });
    if (count < 0) return errno == EAGAIN;
    stream.consume(count);
    bytes_moved += count;
  }
  if (stream.peer_finished() && !std::exchange(told_end_, true))
    socket_->use([](int fd) { return shutdown(fd, SHUT_WR); });
  return true;
}

bool Bridge::pump_to_peer() {
  while (!heard_end_) {
    char first = 0;
    const ssize_t waiting = socket_->use([&](int fd) { return recv(fd, &first, 1, MSG_PEEK); });
    if (waiting < 0) return errno == EAGAIN;
    heard_end_ = waiting == 0;
    if (heard_end_) break;
    const Buffer room = outlet_->stream->reserve(SIZE_MAX);
    sending_ = room.empty();
    if (sending_) return true;
    const ssize_t count =
        std::max<ssize_t>(0, socket_->use([&](int fd) { return recv(fd, room.data(), room.size(), 0); }));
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

void Bridge::give_all_to_child() {
  for (const Bridge& bridge : all()) {
    if (bridge.socket_) bridge.socket_->give_to_child();
  }
  Annex::stop_all();
}

void Bridge::take_all_from_parent() {
  for (auto at = all().begin(); at != all().end();) {
    const Bridge& bridge = *at++;
    if (!bridge.socket_ || bridge.socket_->take_from_parent()) continue;
    bridge.outlet_->stream->abort();
    delete &bridge;
  }
  Annex::abandon_all();
}

void Bridge::abandon_all() {
  bridges = nullptr;
  Annex::abandon_all();
}

}  // namespace sdp::preload
