// The calls that copy, close and control descriptors.
#include <fcntl.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdarg>

#include "sdp/preload/hooks.hpp"

using namespace sdp;           // NOLINT(google-build-using-namespace): the C library's names are global.
using namespace sdp::preload;  // NOLINT(google-build-using-namespace)

namespace {

bool is_ours(int fd) { return owner_of(fd) >= Owner::Library && !inside; }

// The system call, since the C library may be too old to have the function.
int kernels_close_range(unsigned first, unsigned last, int flags) {
  return static_cast<int>(REAL(syscall)(SYS_close_range, first, last, flags));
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
  if (const Ref<Socket> socket = find<Socket>(copy)) socket->bridge_if_standard_stream();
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
  forget_descriptor(fd);
  return REAL(close)(fd);
}

EXPORT int close_range(unsigned first, unsigned last, int flags) noexcept {
  if (inside || first > last || (flags & CLOSE_RANGE_CLOEXEC) != 0)
    return kernels_close_range(first, last, flags);
  for (unsigned fd = first; fd <= last && fd < static_cast<unsigned>(descriptors_end()); ++fd) {
    forget_descriptor(static_cast<int>(fd));
    if (!is_ours(static_cast<int>(fd))) continue;
    if (first < fd && kernels_close_range(first, fd - 1, flags) != 0) return -1;
    first = fd + 1;
  }
  return first > last ? 0 : kernels_close_range(first, last, flags);
}

EXPORT void closefrom(int first) noexcept {
  first = std::max(first, 0);
  if (close_range(first, ~0U, 0) == 0) return;
  for (const long end = std::min<long>(sysconf(_SC_OPEN_MAX), kDescriptorsMax); first < end; ++first)
    close(first);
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
