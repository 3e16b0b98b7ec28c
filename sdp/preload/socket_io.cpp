// Reads and writes, which follow Linux's tcp_recvmsg() and tcp_sendmsg().
#include "sdp/preload/runtime.hpp"
#include "sdp/preload/socket.hpp"
#include "sdp/preload/zero_copy.hpp"

namespace sdp::preload {
namespace {

std::size_t take(Stream& stream, Pieces into, std::size_t skip, int flags) {
  const bool is_plain_read = (flags & (MSG_PEEK | MSG_TRUNC)) == 0;
  if (!is_plain_read) stream.gather_bypassed();
  std::size_t taken = 0;
  for (const iovec& one : into) {
    const Buffer buffer =
        Buffer(static_cast<char*>(one.iov_base), one.iov_len).subspan(std::min(skip, one.iov_len));
    skip -= std::min(skip, one.iov_len);
    if (is_plain_read) {
      taken += stream.read(buffer);
    } else {
      taken += (flags & MSG_TRUNC) != 0 ? std::min(buffer.size(), stream.unread() - taken)
                                        : stream.copy(taken, buffer);
    }
  }
  if (!is_plain_read && (flags & MSG_PEEK) == 0) stream.consume(taken);
  return taken;
}

}  // namespace

ssize_t Socket::receive(Pieces into, int flags) {
  if (backlog_) return -ENOTCONN;
  if ((flags & MSG_OOB) != 0) return -EINVAL;
  if ((flags & MSG_ERRQUEUE) != 0) return -EAGAIN;
  const bool blocking = !nonblocking && (flags & MSG_DONTWAIT) == 0;
  const bool peeking = (flags & MSG_PEEK) != 0;
  const std::size_t wanted = total_size(into);
  const std::size_t enough = blocking && (flags & MSG_WAITALL) != 0 ? wanted : 1;
  std::optional<TimePoint> deadline;
  std::size_t got = 0;
  const auto got_or = [&got](ssize_t otherwise) { return got > 0 ? static_cast<ssize_t>(got) : otherwise; };
  while (outlet_) {
    Stream& stream = *outlet_->stream;
    got = peeking ? take(stream, into, 0, flags) : got + take(stream, into, got, flags);
    if (failed()) note_stream_state();  // Reading a bypass can itself break the stream.
    if (got >= enough || (wanted == 0 && stream.unread() > 0)) return got_or(0);
    if (stream.peer_finished()) return got_or(0);
    if (error_ != 0 && got == 0) return -take_error();
    if (failed() || read_shut_) return got_or(0);
    if (!deadline) deadline = blocking ? deadline_for(options.receive_timeout) : TimePoint{};
    const std::size_t seen = peeking ? got : 0;
    const int error = Runtime::running()->wait(
        {.deadline = *deadline, .restartable = got == 0 && *deadline == kNever}, [this, seen] {
          Runtime::watch(*this);
          return !outlet_ || unread() > seen || (readiness() & POLLRDHUP) != 0;
        });
    if (error != 0) return got_or(error);
  }
  return got_or(kPassOn);
}

std::shared_ptr<Advert> Socket::advertise(Pieces pieces, std::size_t skip) {
  if (outlet_->unsent() > 0) return nullptr;
  for (const iovec& one : pieces) {
    if (skip < one.iov_len) return outlet_->stream->advertise(bytes_of(one).substr(skip));
    skip -= one.iov_len;
  }
  return nullptr;
}

ssize_t Socket::send(Pieces pieces, int flags) {
  if (backlog_) return -EPIPE;
  if ((flags & MSG_OOB) != 0) return -EOPNOTSUPP;
  const bool blocking = !nonblocking && (flags & MSG_DONTWAIT) == 0;
  const std::size_t total = total_size(pieces);
  std::optional<TimePoint> deadline;
  std::size_t sent = 0;
  const auto sent_or = [&sent](ssize_t otherwise) {
    return sent > 0 ? static_cast<ssize_t>(sent) : otherwise;
  };
  std::shared_ptr<Advert> advert;
  // What is too large for the buffer waits for the stream itself, and so is copied at most once.
  const auto write_some = [&] {
    if (state_ != State::Connected) return false;
    if (blocking) advert = advertise(pieces, sent);
    if (advert) return true;
    const std::size_t taken = outlet_->write(pieces, sent, options.send_buffer_bytes, !blocking);
    sent += taken;
    return taken > 0 || total == 0;
  };
  const auto how = [&]() -> Wait {
    if (!deadline) deadline = blocking ? deadline_for(options.send_timeout) : TimePoint{};
    return {.deadline = *deadline, .restartable = sent == 0 && *deadline == kNever};
  };
  while (outlet_) {
    if (failed() || write_shut_) return sent > 0 ? sent_or(0) : -(error_ != 0 ? take_error() : EPIPE);
    int error = write_some() ? 0 : Runtime::running()->wait(how(), [&] {
      Runtime::watch(*this);
      return !outlet_ || failed() || write_shut_ || write_some();
    });
    if (advert) {
      error = await_advert(*this, *advert, how());
      sent += std::exchange(advert, nullptr)->taken();
    }
    if (error != 0 || sent == total || (sent > 0 && !blocking)) return sent_or(error);
  }
  return sent_or(kPassOn);
}

}  // namespace sdp::preload
