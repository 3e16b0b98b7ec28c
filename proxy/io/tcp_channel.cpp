#include "proxy/io/tcp_channel.hpp"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>

#include <cerrno>

namespace proxy {
namespace {
constexpr std::uint32_t kEventsButInput = EPOLLOUT | EPOLLRDHUP | EPOLLET;
constexpr std::uint8_t kUnheededMax = 2;
}  // namespace

TcpChannel::TcpChannel(Loop& loop, sdp::UniqueFd socket) : Channel(loop), socket_(std::move(socket)) {}

TcpChannel::~TcpChannel() {
  if (watched_) loop_.poller().forget(*this);
  unread_.clear(loop_.engine().chunks());
}

std::unique_ptr<TcpChannel> TcpChannel::connect(Loop& loop, const Address& address) {
  const int fd = socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  const int on = 1;
  const auto name = address.to_socket();
  const bool started = fd >= 0 && setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0 &&
                       (::connect(fd, name.get(), name.length) == 0 || errno == EINPROGRESS);
  const int cause = errno;
  if (started) limit_unsent(fd, kUnsentBytesMax);
  auto channel = std::make_unique<TcpChannel>(loop, sdp::UniqueFd(fd));
  channel->connected_ = channel->readable_ = channel->writable_ = false;
  if (started) {
    channel->watch();
  } else {
    channel->error_ = static_cast<std::uint8_t>(cause);
  }
  return channel;
}

void TcpChannel::limit_unsent(int socket, std::size_t bytes) {
  const auto value = static_cast<int>(bytes);
  setsockopt(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &value, sizeof value);
}

void TcpChannel::watch() {
  if (std::exchange(watched_, true)) return;
  if (loop_.poller().add(socket_.get(), EPOLLIN | kEventsButInput, *this)) return;
  error_ = static_cast<std::uint8_t>(errno);
  ended_ = true;
  wake_actor();
}

// While back-pressure keeps us from reading, each arrival would wake us for nothing.
void TcpChannel::hear_input(bool wanted) {
  if (std::exchange(muted_, !wanted) == wanted)
    loop_.poller().change(socket_.get(), kEventsButInput | (wanted ? EPOLLIN : 0U), *this);
}

void TcpChannel::on_events(std::uint32_t events) {
  if (readable_ && (events & EPOLLIN) != 0 && ++unheeded_ >= kUnheededMax) hear_input(false);
  if ((events & EPOLLERR) != 0 && error_ == 0) {
    int cause = 0;
    socklen_t length = sizeof cause;
    getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &cause, &length);
    // EPIPE is a reset that came after the peer's FIN: what it sent is whole.
    (cause == EPIPE ? write_error_ : error_) = static_cast<std::uint8_t>(cause);
  }
  hung_up_ |= (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
  readable_ |= hung_up_ || (events & EPOLLIN) != 0;
  writable_ |= (events & (EPOLLOUT | EPOLLHUP | EPOLLERR)) != 0;
  // An origin may answer and reset before we have even seen the connect finish.
  connected_ |= writable_ && (error_ == 0 || error_ == ECONNRESET);
  wake_actor();
}

bool TcpChannel::has_input() {
  if (readable_ || ended_ || !unread_.empty()) return true;
  watch();
  return false;
}

bool TcpChannel::peer_finished() {
  watch();
  return hung_up_ || ended_;
}

std::size_t TcpChannel::after_read(ssize_t result) {
  unheeded_ = 0;
  if (result > 0) return result;
  if (result < 0 && errno == EAGAIN) {
    readable_ = false;
    watch();
    hear_input(true);
  } else {
    ended_ = true;
    if (result < 0) error_ = static_cast<std::uint8_t>(errno);
  }
  return 0;
}

std::size_t TcpChannel::receive(Buffer into) {
  if (!has_input() || ended_) return 0;
  return after_receive(recv(socket_.get(), into.data(), into.size(), 0), into.size());
}

std::size_t TcpChannel::after_receive(ssize_t result, std::size_t wanted) {
  const std::size_t count = after_read(result);
  // A short read emptied the socket, and whatever comes next brings an event.
  if (count < wanted && !hung_up_) {
    readable_ = false;
    hear_input(true);
  }
  return count;
}

Bytes TcpChannel::peek(std::size_t most) {
  if (iovec first{}; unread_.peek({&first, 1}) == 1) return sdp::bytes_of(first).substr(0, most);
  const Buffer scratch = loop_.scratch();
  peeked_ = static_cast<std::uint32_t>(receive(scratch.first(std::min(most, scratch.size()))));
  return {scratch.data(), peeked_};
}

void TcpChannel::consume(std::size_t count) {
  bytes_in += count;
  if (peeked_ == 0) return unread_.consume(loop_.engine().chunks(), count);
  unread_.append(loop_.engine().chunks(),
                 Bytes(loop_.scratch().data(), std::exchange(peeked_, 0)).substr(count));
}

std::size_t TcpChannel::read(Buffer into) {
  std::size_t count = unread_.copy(0, into);
  unread_.consume(loop_.engine().chunks(), count);
  if (count < into.size()) count += receive(into.subspan(count));
  bytes_in += count;
  return count;
}

std::size_t TcpChannel::read_pieces(Pieces into) {
  if (into.size() == 1 || !unread_.empty()) return read(sdp::buffer_of(into.front()));
  if (!has_input() || ended_) return 0;
  msghdr message{.msg_iov = const_cast<iovec*>(into.data()), .msg_iovlen = into.size()};
  const std::size_t count = after_receive(recvmsg(socket_.get(), &message, 0), sdp::total_size(into));
  bytes_in += count;
  return count;
}

std::size_t TcpChannel::after_write(ssize_t result) {
  if (result >= 0) {
    bytes_out += result;
    return result;
  }
  if (errno == EAGAIN) {
    writable_ = false;
    watch();
  } else {
    (errno == EPIPE ? write_error_ : error_) = static_cast<std::uint8_t>(errno);
    readable_ = hung_up_ = true;
  }
  return 0;
}

std::size_t TcpChannel::write(Pieces pieces) {
  if (!writable_ || error() != 0) return 0;
  const msghdr message{.msg_iov = const_cast<iovec*>(pieces.data()), .msg_iovlen = pieces.size()};
  const std::size_t count =
      after_write(sendmsg(socket_.get(), &message, MSG_NOSIGNAL | (closing_ ? MSG_MORE : 0)));
  if (count > 0 && count < sdp::total_size(pieces)) {
    writable_ = false;
    watch();
  }
  return count;
}

std::size_t TcpChannel::splice_into(const Pipe& pipe, std::size_t most) {
  if (!has_input() || ended_) return 0;
  const std::size_t count =
      after_read(splice(socket_.get(), nullptr, pipe.write_end.get(), nullptr, most, SPLICE_F_NONBLOCK));
  bytes_in += count;
  return count;
}

std::size_t TcpChannel::splice_from(const Pipe& pipe, std::size_t count) {
  if (!writable_ || error() != 0) return 0;
  return after_write(splice(pipe.read_end.get(), nullptr, socket_.get(), nullptr, count, SPLICE_F_NONBLOCK));
}

std::optional<std::size_t> TcpChannel::send_file(const FileSpan& span) {
  if (!writable_ || error() != 0) return 0;
  auto offset = static_cast<off_t>(span.offset);
  const ssize_t result = sendfile(socket_.get(), span.descriptor, &offset, span.count);
  if (result == 0 || (result < 0 && (errno == EIO || errno == EINVAL))) return std::nullopt;
  return after_write(result);
}

void TcpChannel::cork(bool corked) {
  const int value = corked ? 1 : 0;
  setsockopt(socket_.get(), IPPROTO_TCP, TCP_CORK, &value, sizeof value);
}

void TcpChannel::reset_on_close(bool reset) {
  const linger option{reset ? 1 : 0, 0};
  setsockopt(socket_.get(), SOL_SOCKET, SO_LINGER, &option, sizeof option);
}

void TcpChannel::shutdown() { ::shutdown(socket_.get(), SHUT_WR); }

std::size_t TcpChannel::unread_bytes() const {
  int queued = 0;
  ioctl(socket_.get(), FIONREAD, &queued);
  return unread_.size() + queued;
}

std::size_t TcpChannel::memory_bytes() const {
  return sizeof *this + unread_.memory_bytes() + Channel::memory_bytes();
}

}  // namespace proxy
