// The calls that copy, close and control descriptors.
#include <fcntl.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>

#include "sdp/preload/hooks.hpp"

using namespace sdp;           // NOLINT(google-build-using-namespace): the C library's names are global.
using namespace sdp::preload;  // NOLINT(google-build-using-namespace)

namespace {

bool is_ours(int fd) { return owner_of(fd) >= Owner::Library && !inside; }

void forget(int fd) {
  if (!is_tracked(fd)) return;
  const Call call;
  untrack(fd);
}

// `duplicate` makes the copy in the kernel.
template <class Duplicate>
int copy_descriptor(int from, int onto, Duplicate duplicate) {
  if (is_ours(onto)) {
    errno = EBUSY;
    return -1;
  }
  if (from == onto || (!is_tracked(from) && !is_tracked(onto))) return duplicate();
  Call call;
  const Ref<File> file = find_file(from);
  if (onto >= 0 && REAL(fcntl)(from, F_GETFD) >= 0) untrack(onto);
  const int copy = duplicate();
  if (copy < 0) return call.result(-errno);
  if (file) track(copy, *file);
  // The standard streams are written by stdio, whose calls we cannot replace.
  if (const Ref<Socket> socket = copy <= STDERR_FILENO ? find<Socket>(copy) : nullptr) socket->bridge();
  return copy;
}

// The one optional argument of fcntl() and ioctl().
#define LAST_ARGUMENT(after)                 \
  va_list arguments;                         \
  va_start(arguments, after);                \
  void* argument = va_arg(arguments, void*); \
  va_end(arguments)

int control(int fd, int command, void* argument) {
  const auto kernels = [=] { return REAL(fcntl)(fd, command, argument); };
  if (command == F_DUPFD || command == F_DUPFD_CLOEXEC) return copy_descriptor(fd, -1, kernels);
  if (command != F_SETFL) return kernels();
  const auto ours = [&](Socket& socket) {
    if (kernels() != 0) return -errno;
    socket.nonblocking = (reinterpret_cast<std::uintptr_t>(argument) & O_NONBLOCK) != 0;
    return 0;
  };
  return on_socket(fd, ours, kernels);
}

}  // namespace

EXPORT int close(int fd) {
  if (is_ours(fd)) {
    errno = EBADF;  // To a loop that closes every number, ours do not exist.
    return -1;
  }
  forget(fd);
  return REAL(close)(fd);
}

EXPORT int close_range(unsigned first, unsigned last, int flags) noexcept {
  if (inside || first > last || (flags & CLOSE_RANGE_CLOEXEC) != 0)
    return REAL(close_range)(first, last, flags);
  for (unsigned fd = first; fd <= last && fd < static_cast<unsigned>(descriptors_end()); ++fd) {
    forget(static_cast<int>(fd));
    if (!is_ours(static_cast<int>(fd))) continue;
    if (first < fd && REAL(close_range)(first, fd - 1, flags) != 0) return -1;
    first = fd + 1;
  }
  return first > last ? 0 : REAL(close_range)(first, last, flags);
}

EXPORT void closefrom(int first) noexcept {
  for (first = std::max(first, 0); first < descriptors_end(); ++first) close(first);
  REAL(closefrom)(first);
}

EXPORT int dup(int fd) noexcept {
  return copy_descriptor(fd, -1, [=] { return REAL(dup)(fd); });
}
EXPORT int dup2(int fd, int onto) noexcept {
  return copy_descriptor(fd, onto, [=] { return REAL(dup2)(fd, onto); });
}
EXPORT int dup3(int fd, int onto, int flags) noexcept {
  return copy_descriptor(fd, onto, [=] { return REAL(dup3)(fd, onto, flags); });
}

EXPORT int fcntl(int fd, int command, ...) {
  LAST_ARGUMENT(command);
  return control(fd, command, argument);
}

EXPORT int fcntl64(int fd, int command, ...) {
  LAST_ARGUMENT(command);
  return control(fd, command, argument);
}

EXPORT int ioctl(int fd, unsigned long request, ...) noexcept {
  LAST_ARGUMENT(request);
  const auto ours = [=](Socket& socket) {
    auto* number = static_cast<int*>(argument);
    if (number == nullptr) return Socket::kPassOn;
    if (request == FIONBIO) socket.nonblocking = *number != 0;
    if (!socket.is_emulated() || (request != FIONREAD && request != SIOCOUTQ)) return Socket::kPassOn;
    if (socket.state() == Socket::State::Listening) return -EINVAL;
    Runtime::running()->progress(socket.unread() == 0);
    *number = static_cast<int>(request == FIONREAD ? socket.unread() : socket.unsent());
    return 0;
  };
  return on_socket(fd, ours, [=] { return REAL(ioctl)(fd, request, argument); });
}

EXPORT long syscall(long number, ...) noexcept {
  std::array<long, 6> words{};
  va_list arguments;
  va_start(arguments, number);
  for (long& word : words) word = va_arg(arguments, long);
  va_end(arguments);
  if (number == SYS_close) return close(static_cast<int>(words[0]));
  if (number == SYS_close_range)
    return close_range(static_cast<unsigned>(words[0]), static_cast<unsigned>(words[1]),
                       static_cast<int>(words[2]));
  if (number == SYS_io_uring_setup) {
    errno = ENOSYS;  // It would go past us, and programs that try it fall back to epoll.
    return -1;
  }
  return REAL(syscall)(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

EXPORT FILE* fdopen(int fd, const char* mode) noexcept {
  bridge_descriptor(fd);
  // A socket that is not connected yet cannot be bridged, so it stays the kernel's.
  const auto ours = [fd](Socket& socket) {
    if (socket.state() == Socket::State::Fresh) untrack(fd);
    return 0;
  };
  on_socket(fd, ours, [] { return 0; });
  return REAL(fdopen)(fd, mode);
}

EXPORT int fclose(FILE* stream) {
  if (descriptors_end() > 0) {
    const int saved = errno;
    forget(fileno(stream));
    errno = saved;
  }
  return REAL(fclose)(stream);
}

EXPORT int vdprintf(int fd, const char* format, va_list arguments) {
  bridge_descriptor(fd);
  return REAL(vdprintf)(fd, format, arguments);
}

EXPORT int dprintf(int fd, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const int result = vdprintf(fd, format, arguments);
  va_end(arguments);
  return result;
}

// What _FORTIFY_SOURCE compiles these calls to.
EXPORT int __vdprintf_chk(int fd, int flag, const char* format, va_list arguments) {
  bridge_descriptor(fd);
  return REAL(__vdprintf_chk)(fd, flag, format, arguments);
}

EXPORT int __dprintf_chk(int fd, int flag, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const int result = __vdprintf_chk(fd, flag, format, arguments);
  va_end(arguments);
  return result;
}
