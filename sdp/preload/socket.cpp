// A socket's life and its readiness, which follow Linux's tcp_poll().
#include "sdp/preload/socket.hpp"

#include <unistd.h>

#include <cstring>

#include "sdp/preload/backlog.hpp"
#include "sdp/preload/bridge.hpp"
#include "sdp/preload/runtime.hpp"
#include "sdp/preload/setup.hpp"

namespace sdp::preload {
namespace {
constexpr unsigned kIn = POLLIN | POLLRDNORM;
constexpr unsigned kOut = POLLOUT | POLLWRNORM;
}  // namespace

Socket::Socket(int family, bool is_nonblocking) : File(kKind), nonblocking(is_nonblocking), family_(family) {}
Socket::~Socket() = default;

void Socket::become(State state) {
  state_ = state;
  for (Interest& interest : interests) interest.epoll.place(interest);
  Runtime::notify(*this);
}

void Socket::attach(StreamPtr stream) {
  outlet_ = std::make_unique<Outlet>(Runtime::running()->engine.chunks(), std::move(stream));
  outlet_->stream->observe(this);
  error_noted_ = read_shut_ = write_shut_ = false;
}

void Socket::note_stream_state() {
  const Stream& stream = *outlet_->stream;
  if (state_ == State::Connecting && stream.connected()) {
    state_ = State::Connected;
    if (const Link* link = stream.link()) {
      own_ = stream.own_address();
      if (logs(kLevelConnections))
        report(kLevelConnections,
               "connected to " + peer_.text() + " over " + std::string(name_of(link->transport())));
    }
  }
  if (stream.error() == 0 || std::exchange(error_noted_, true)) return;
  error_ = stream.peer_finished() ? EPIPE : stream.error();
  if (may_fall_back_ || (stream.connected() && error_ != ECONNREFUSED)) return;
  const char* hint = "";
  if (error_ == ECONNREFUSED) hint = " (nothing listens there for SDP, or it is at a limit)";
  if (error_ == ENETUNREACH) hint = " (no RDMA device leads there; see sdproxy doctor)";
  if (error_ == ENOBUFS) hint = " (too little locked memory; see ulimit -l)";
  if (error_ == EACCES) hint = " (its local listener belongs to a user that we do not trust)";
  report(kLevelError, "cannot connect to " + peer_.text() + " over SDP: " + std::strerror(error_) + hint);
}

void Socket::on_stream_events(unsigned events) {
  note_stream_state();
  if ((events & Stream::kWritable) != 0) outlet_->drain();
  const bool closed = (events & Stream::kClosed) != 0;
  announce(closed ? ~0U
                  : ((events & Stream::kReadable) != 0 ? kIn : 0) |
                        ((events & Stream::kWritable) != 0 ? kOut : 0));
}

void Socket::announce(unsigned events) {
  for (Interest& interest : interests) interest.epoll.on_events(interest, events);
  Runtime::notify(*this);
}

unsigned Socket::readiness() {
  if (backlog_) return backlog_->is_ready() ? kIn : 0;
  if (!outlet_) return POLLNVAL;
  const Stream& stream = *outlet_->stream;
  if (state_ == State::Connecting && !failed()) return 0;
  const bool no_more_in = read_shut_ || stream.peer_finished() || failed();
  const bool no_more_out = write_shut_ || failed();
  unsigned events = error_ != 0 ? POLLERR : 0;
  if (no_more_in && no_more_out) events |= POLLHUP;
  if (no_more_in) events |= kIn | POLLRDHUP;
  if (stream.unread() > 0) events |= kIn;
  if (no_more_out || outlet_->unsent() <= options.send_buffer_bytes / 2) events |= kOut;
  return events;
}

bool Socket::has_peer() const {
  return state_ == State::Bridged || (state_ == State::Connected && outlet_ && !failed() &&
                                      !(write_shut_ && outlet_->stream->peer_finished()));
}

int Socket::block(unsigned event, TimePoint deadline) {
  return Runtime::get()->wait({.deadline = deadline, .restartable = deadline == kNever}, [this, event] {
    Runtime::watch(*this);
    return !is_emulated() || (readiness() & (event | POLLERR | POLLHUP | POLLNVAL)) != 0;
  });
}

int Socket::shutdown(int how) {
  if (how != SHUT_RD && how != SHUT_WR && how != SHUT_RDWR) return -EINVAL;
  if (backlog_) {
    // As in Linux, this ends the listening, and any accept() that waits.
    if (how == SHUT_WR) return 0;
    backlog_.reset();
    become(State::Fresh);
    return ::shutdown(fd(), how) == 0 || errno == ENOTCONN ? 0 : -errno;
  }
  Runtime::running()->progress(false);
  const bool was_connected = has_peer();
  read_shut_ |= how != SHUT_WR;
  if (how != SHUT_RD && !std::exchange(write_shut_, true)) outlet_->shutdown();
  announce(~0U);
  return was_connected || state_ == State::Connecting ? 0 : -ENOTCONN;
}

void Socket::bridge() {
  if (!outlet_ || (failed() && !outlet_->stream->connected())) return;
  auto ours = BridgeSocket::connect(Runtime::running()->poller, fd(), family_);
  if (!ours)
    return report(kLevelError,
                  "cannot bridge the connection with " + peer_.text() + ": " + std::strerror(errno));
  if (write_shut_) ::shutdown(fd(), SHUT_WR);
  if (read_shut_) ::shutdown(fd(), SHUT_RD);
  Bridge::start(std::move(outlet_), std::move(ours));
  become(State::Bridged);
}

void Socket::bridge_if_standard_stream() {
  if (std::ranges::any_of(descriptors, [](int fd) { return fd <= STDERR_FILENO; })) bridge();
}

void Socket::on_last_close() {
  while (const Interest* interest = interests.dequeue()) delete interest;
  backlog_.reset();
  if (outlet_ && options.reset_on_close) outlet_->stream->abort();
  if (outlet_ && !outlet_->drain()) Bridge::start(std::move(outlet_), {});
  outlet_.reset();
  state_ = State::Fresh;
  Runtime::notify(*this);
}

void Socket::abandon() {
  if (backlog_) backlog_->abandon();
  if (outlet_.release() != nullptr) state_ = State::Fresh;
}

}  // namespace sdp::preload
