// syscall(): a system call that concerns our descriptors goes to the function of the same name.
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/select.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <bit>
#include <cstdarg>

#include "sdp/preload/hooks.hpp"
#include "sdp/preload/process.hpp"

using namespace sdp;           // NOLINT(google-build-using-namespace): the C library's names are global.
using namespace sdp::preload;  // NOLINT(google-build-using-namespace)

namespace {

using Words = std::array<long, 6>;
using Answer = std::optional<long>;

template <class T>
T as(long word) {
  if constexpr (std::is_pointer_v<T>) {
    return std::bit_cast<T>(word);
  } else {
    return static_cast<T>(word);
  }
}

template <class Result, class... Parameters>
long call(Result (*function)(Parameters...), const Words& words) {
  // Unlike those functions, syscall() is no cancellation point.
  int before = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before);
  const long result = [&]<std::size_t... Index>(std::index_sequence<Index...>) {
    return function(as<Parameters>(words[Index])...);
  }(std::index_sequence_for<Parameters...>{});
  pthread_setcancelstate(before, nullptr);
  return result;
}

long kernels(long number, const Words& words) {
  return REAL(syscall)(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

// The system calls whose arguments differ from the function's.
int raw_fcntl(int fd, int command, void* argument) { return fcntl(fd, command, argument); }
int raw_ioctl(int fd, unsigned long request, void* argument) { return ioctl(fd, request, argument); }
ssize_t raw_preadv2(int fd, const iovec* pieces, int count, off_t offset, long /*high*/, int flags) {
  return preadv2(fd, pieces, count, offset, flags);
}
ssize_t raw_pwritev2(int fd, const iovec* pieces, int count, off_t offset, long /*high*/, int flags) {
  return pwritev2(fd, pieces, count, offset, flags);
}
int raw_ppoll(pollfd* fds, nfds_t count, timespec* timeout, const sigset_t* signals) {
  const TimePoint deadline = deadline_after(timeout);
  const int result = ppoll(fds, count, timeout, signals);
  if (deadline != kNever) *timeout = time_until(deadline);
  return result;
}
int raw_pselect(int count, fd_set* read, fd_set* write, fd_set* except, timespec* timeout,
                const sigset_t* const* signals) {
  const TimePoint deadline = deadline_after(timeout);
  const int result = pselect(count, read, write, except, timeout, signals != nullptr ? *signals : nullptr);
  if (deadline != kNever) *timeout = time_until(deadline);
  return result;
}

#define AS_FUNCTION(name) \
  case SYS_##name:        \
    return call(::name, words)

// Its first argument is a descriptor of ours.
Answer on_our_descriptor(long number, const Words& words) {
  switch (number) {
    AS_FUNCTION(accept);
    AS_FUNCTION(accept4);
    AS_FUNCTION(connect);
    AS_FUNCTION(dup);
    AS_FUNCTION(epoll_pwait);
    AS_FUNCTION(epoll_pwait2);
    AS_FUNCTION(getpeername);
    AS_FUNCTION(getsockname);
    AS_FUNCTION(getsockopt);
    AS_FUNCTION(listen);
    AS_FUNCTION(read);
    AS_FUNCTION(readv);
    AS_FUNCTION(recvfrom);
    AS_FUNCTION(recvmmsg);
    AS_FUNCTION(recvmsg);
    AS_FUNCTION(sendto);
    AS_FUNCTION(setsockopt);
    AS_FUNCTION(shutdown);
    AS_FUNCTION(write);
    AS_FUNCTION(writev);
#ifdef SYS_epoll_wait
    AS_FUNCTION(epoll_wait);
#endif
    case SYS_fcntl:
      return call(raw_fcntl, words);
    case SYS_ioctl:
      return call(raw_ioctl, words);
    case SYS_preadv2:
      return call(raw_preadv2, words);
    case SYS_pwritev2:
      return call(raw_pwritev2, words);
    default:
      return std::nullopt;
  }
}

// It may touch any descriptor.
Answer on_any_descriptor(long number, const Words& words) {
  switch (number) {
    AS_FUNCTION(bind);
    AS_FUNCTION(close);
    AS_FUNCTION(close_range);
    AS_FUNCTION(dup3);
    AS_FUNCTION(epoll_ctl);
    AS_FUNCTION(sendfile);
    AS_FUNCTION(sendmmsg);
    AS_FUNCTION(sendmsg);
    AS_FUNCTION(splice);
#ifdef SYS_poll
    AS_FUNCTION(dup2);
    AS_FUNCTION(poll);
    AS_FUNCTION(select);
#endif
    case SYS_ppoll:
      return call(raw_ppoll, words);
    case SYS_pselect6:
      return call(raw_pselect, words);
    default:
      return std::nullopt;
  }
}

// It makes a descriptor, or starts or ends a process.
Answer on_process(long number, const Words& words) {
  switch (number) {
    AS_FUNCTION(epoll_create1);
    AS_FUNCTION(execve);
    AS_FUNCTION(execveat);
    AS_FUNCTION(socket);
#ifdef SYS_fork
    AS_FUNCTION(epoll_create);
    case SYS_fork:
      return bare_fork([&] { return kernels(number, words); });
#endif
    case SYS_clone:
      if (!is_like_fork(words[0]) || words[1] != 0) return std::nullopt;
      return bare_fork([&] { return kernels(number, words); });
    case SYS_exit_group:
      _exit(as<int>(words[0]));
    case SYS_io_uring_setup:
      errno = ENOSYS;  // It would go past us, and programs that try it fall back to epoll.
      return -1;
    default:
      return std::nullopt;
  }
}

}  // namespace

EXPORT long syscall(long number, ...) noexcept {
  Words words{};
  va_list arguments;
  va_start(arguments, number);
  for (long& word : words) word = va_arg(arguments, long);
  va_end(arguments);
  if (inside) return kernels(number, words);
  Answer answer = on_process(number, words);
  // Allocators make raw calls so as to meet no library like us, and do so before there is any socket.
  if (!answer && descriptors_end() > 0) answer = on_any_descriptor(number, words);
  if (!answer && is_tracked(as<int>(words[0]))) answer = on_our_descriptor(number, words);
  return answer ? *answer : kernels(number, words);
}
