// The calls that move bytes.
#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/uio.h>
#include <unistd.h>

#include <climits>
#include <cstring>

#include "sdp/preload/hooks.hpp"

using namespace sdp;           // NOLINT(google-build-using-namespace): the C library's names are global.
using namespace sdp::preload;  // NOLINT(google-build-using-namespace)

extern "C" [[noreturn]] void __chk_fail();  // NOLINT(bugprone-reserved-identifier)

namespace {

ssize_t receive(Socket& socket, const iovec* pieces, std::size_t count, int flags) {
  if (!socket.is_emulated()) return Socket::kPassOn;
  return count > IOV_MAX ? -EINVAL : socket.receive({pieces, count}, flags);
}

// Unlike recv(), read() of nothing returns at once.
ssize_t read_from(Socket& socket, const iovec* pieces, std::size_t count, int flags = 0) {
  return socket.is_emulated() && count <= IOV_MAX && total_size({pieces, count}) == 0
             ? 0
             : receive(socket, pieces, count, flags);
}

template <class Kernels>
[[gnu::always_inline]] inline ssize_t send_on(int fd, const iovec* pieces, std::size_t count, int flags,
                                              Kernels kernels) {
  bool broken = false;
  const auto ours = [&](Socket& socket) -> ssize_t {
    if (!socket.is_emulated()) return (flags & MSG_FASTOPEN) != 0 ? -EOPNOTSUPP : Socket::kPassOn;
    const ssize_t result = count > IOV_MAX ? -EINVAL : socket.send({pieces, count}, flags);
    broken = result == -EPIPE && (flags & MSG_NOSIGNAL) == 0;
    return result;
  };
  const ssize_t result = on_socket(fd, ours, kernels);
  if (broken) [[unlikely]] {
    raise(SIGPIPE);  // Only now, because its handler may call us.
    errno = EPIPE;
  }
  return result;
}

// Unlike send(), writev() of nothing returns at once.
template <class Kernels>
ssize_t write_pieces(int fd, const iovec* pieces, int count, int flags, Kernels kernels) {
  const bool empty = is_tracked(fd) && count >= 0 && count <= IOV_MAX &&
                     total_size({pieces, static_cast<std::size_t>(count)}) == 0;
  return empty ? 0 : send_on(fd, pieces, count, flags, kernels);
}

int message_flags(int read_write_flags) { return (read_write_flags & RWF_NOWAIT) != 0 ? MSG_DONTWAIT : 0; }

void bridge_passed_descriptors(const msghdr& message) {
  if (Runtime::running() == nullptr || inside) return;
  auto* writable = const_cast<msghdr*>(&message);
  for (cmsghdr* header = CMSG_FIRSTHDR(writable); header != nullptr; header = CMSG_NXTHDR(writable, header)) {
    if (header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS ||
        header->cmsg_len > message.msg_controllen)
      continue;
    for (std::size_t at = 0; CMSG_LEN(at + sizeof(int)) <= header->cmsg_len; at += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(header) + at, sizeof fd);
      bridge_descriptor(fd);
    }
  }
}

bool is_emulated(int fd) {
  return on_socket(
             fd, [](Socket& socket) { return static_cast<int>(socket.is_emulated()); }, [] { return 0; }) ==
         1;
}

// The mmsg calls: as many as succeed, or the first one's error.
template <class One>
int for_each_message(mmsghdr* messages, unsigned count, One one) {
  unsigned done = 0;
  for (; done < std::min<unsigned>(count, IOV_MAX); ++done) {
    const ssize_t result = one(messages[done].msg_hdr, done);
    if (result < 0) return done > 0 ? static_cast<int>(done) : -1;
    messages[done].msg_len = static_cast<unsigned>(result);
  }
  return static_cast<int>(done);
}

}  // namespace

EXPORT ssize_t read(int fd, void* buffer, size_t size) {
  const auto ours = [=](Socket& socket) {
    const iovec into{buffer, size};
    return read_from(socket, &into, 1);
  };
  return on_socket(fd, ours, [=] { return REAL(read)(fd, buffer, size); });
}

EXPORT ssize_t readv(int fd, const iovec* pieces, int count) {
  return on_socket(
      fd, [=](Socket& socket) { return read_from(socket, pieces, count); },
      [=] { return REAL(readv)(fd, pieces, count); });
}

// An offset of -1 means the current position, which is the only one that a socket has.
EXPORT ssize_t preadv2(int fd, const iovec* pieces, int count, off_t offset, int flags) {
  const auto ours = [=](Socket& socket) -> ssize_t {
    return offset == -1 ? read_from(socket, pieces, count, message_flags(flags)) : Socket::kPassOn;
  };
  return on_socket(fd, ours, [=] { return REAL(preadv2)(fd, pieces, count, offset, flags); });
}

EXPORT ssize_t recvfrom(int fd, void* buffer, size_t size, int flags, sockaddr* from,
                        socklen_t* from_length) {
  const auto ours = [=](Socket& socket) {
    const iovec into{buffer, size};
    const ssize_t result = receive(socket, &into, 1, flags);
    if (result >= 0 && from != nullptr && from_length != nullptr) *from_length = 0;
    return result;
  };
  return on_socket(fd, ours, [=] { return REAL(recvfrom)(fd, buffer, size, flags, from, from_length); });
}

EXPORT ssize_t recv(int fd, void* buffer, size_t size, int flags) {
  return recvfrom(fd, buffer, size, flags, nullptr, nullptr);
}

EXPORT ssize_t recvmsg(int fd, msghdr* message, int flags) {
  const auto ours = [=](Socket& socket) {
    const ssize_t result = receive(socket, message->msg_iov, message->msg_iovlen, flags);
    if (result >= 0)
      *message = {message->msg_name, 0, message->msg_iov, message->msg_iovlen, message->msg_control, 0, 0};
    return result;
  };
  return on_socket(fd, ours, [=] { return REAL(recvmsg)(fd, message, flags); });
}

EXPORT int recvmmsg(int fd, mmsghdr* messages, unsigned count, int flags, timespec* timeout) {
  if (!is_emulated(fd)) return REAL(recvmmsg)(fd, messages, count, flags, timeout);
  return for_each_message(messages, count, [=](msghdr& message, unsigned index) {
    return recvmsg(fd, &message, flags | (index > 0 && (flags & MSG_WAITFORONE) != 0 ? MSG_DONTWAIT : 0));
  });
}

EXPORT ssize_t write(int fd, const void* buffer, size_t size) {
  const iovec bytes{const_cast<void*>(buffer), size};
  return send_on(fd, &bytes, 1, 0, [=] { return REAL(write)(fd, buffer, size); });
}

EXPORT ssize_t writev(int fd, const iovec* pieces, int count) {
  return write_pieces(fd, pieces, count, 0, [=] { return REAL(writev)(fd, pieces, count); });
}

EXPORT ssize_t pwritev2(int fd, const iovec* pieces, int count, off_t offset, int flags) {
  const auto kernels = [=] { return REAL(pwritev2)(fd, pieces, count, offset, flags); };
  return offset == -1 ? write_pieces(fd, pieces, count, message_flags(flags), kernels) : kernels();
}

EXPORT ssize_t sendto(int fd, const void* buffer, size_t size, int flags, const sockaddr* to,
                      socklen_t to_length) {
  const iovec bytes{const_cast<void*>(buffer), size};
  return send_on(fd, &bytes, 1, flags, [=] { return REAL(sendto)(fd, buffer, size, flags, to, to_length); });
}

EXPORT ssize_t send(int fd, const void* buffer, size_t size, int flags) {
  return sendto(fd, buffer, size, flags, nullptr, 0);
}

EXPORT ssize_t sendmsg(int fd, const msghdr* message, int flags) {
  bridge_passed_descriptors(*message);
  return send_on(fd, message->msg_iov, message->msg_iovlen, flags,
                 [=] { return REAL(sendmsg)(fd, message, flags); });
}

EXPORT int sendmmsg(int fd, mmsghdr* messages, unsigned count, int flags) {
  if (!is_emulated(fd)) {
    for (unsigned index = 0; index < std::min<unsigned>(count, IOV_MAX); ++index)
      bridge_passed_descriptors(messages[index].msg_hdr);
    return REAL(sendmmsg)(fd, messages, count, flags);
  }
  return for_each_message(messages, count,
                          [=](const msghdr& message, unsigned) { return sendmsg(fd, &message, flags); });
}

EXPORT ssize_t sendfile(int to, int from, off_t* offset, size_t size) noexcept {
  constexpr std::size_t kStepBytes = 65536;
  bridge_descriptor(from);
  if (!is_emulated(to)) return REAL(sendfile)(to, from, offset, size);
  const off_t start = offset != nullptr ? *offset : lseek(from, 0, SEEK_CUR);
  const auto buffer = std::make_unique_for_overwrite<char[]>(kStepBytes);
  ssize_t sent = 0;
  for (ssize_t wanted = 0, taken = 0; static_cast<size_t>(sent) < size && taken == wanted; sent += taken) {
    wanted = pread(from, buffer.get(), std::min(size - sent, kStepBytes), start + sent);
    taken = wanted > 0 ? send(to, buffer.get(), wanted, sent > 0 ? MSG_NOSIGNAL : 0) : wanted;
    if (taken < 0 && sent == 0) return -1;
    if (taken <= 0) break;
  }
  offset != nullptr ? * offset = start + sent : lseek(from, start + sent, SEEK_SET);
  return sent;
}

EXPORT ssize_t splice(int from, loff_t* from_offset, int to, loff_t* to_offset, size_t size, unsigned flags) {
  bridge_descriptor(from);
  bridge_descriptor(to);
  return REAL(splice)(from, from_offset, to, to_offset, size, flags);
}

// What _FORTIFY_SOURCE compiles these calls to.
EXPORT ssize_t __read_chk(int fd, void* buffer, size_t size, size_t capacity) {
  if (size > capacity) __chk_fail();
  return read(fd, buffer, size);
}

EXPORT ssize_t __recvfrom_chk(int fd, void* buffer, size_t size, size_t capacity, int flags, sockaddr* from,
                              socklen_t* from_length) {
  if (size > capacity) __chk_fail();
  return recvfrom(fd, buffer, size, flags, from, from_length);
}

EXPORT ssize_t __recv_chk(int fd, void* buffer, size_t size, size_t capacity, int flags) {
  return __recvfrom_chk(fd, buffer, size, capacity, flags, nullptr, nullptr);
}
