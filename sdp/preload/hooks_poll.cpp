// poll() and select().
#include <sys/select.h>

#include <memory_resource>

#include "sdp/preload/hooks.hpp"

using namespace sdp;           // NOLINT(google-build-using-namespace): the C library's names are global.
using namespace sdp::preload;  // NOLINT(google-build-using-namespace)

extern "C" [[noreturn]] void __chk_fail();  // NOLINT(bugprone-reserved-identifier)

namespace {

using PollFds = std::pmr::vector<pollfd>;

// So that a wait on a few descriptors allocates nothing.
struct StackRoom {
  alignas(pollfd) std::array<std::byte, 32 * sizeof(pollfd)> bytes;
  std::pmr::monotonic_buffer_resource resource{bytes.data(), bytes.size()};
};

// A forked child has no runtime yet, but may have inherited a listener.
bool concerns_us(int fd) { return is_tracked(fd) && Runtime::ever_started(); }

bool concerns_us(const pollfd* fds, nfds_t count) {
  return std::ranges::any_of(std::span(fds, count), [](const pollfd& one) { return concerns_us(one.fd); });
}

// `kernels` gets a copy of `fds` without the emulated ones.
int count_ready(std::span<pollfd> fds, std::span<pollfd> kernels) {
  bool any_in_kernel = false;
  for (std::size_t index = 0; index < fds.size(); ++index) {
    pollfd& one = fds[index];
    File* file = find_file(one.fd);
    const bool emulated = file != nullptr && file->is_emulated();
    if (file != nullptr) Runtime::watch(*file);
    const bool we_know = emulated || (file != nullptr && file->kind == File::Kind::Epoll);
    one.revents = static_cast<short>(we_know ? file->readiness() & (one.events | POLLERR | POLLHUP) : 0);
    kernels[index] = {emulated ? -1 : one.fd, one.events, 0};
    any_in_kernel |= kernels[index].fd >= 0;
  }
  if (any_in_kernel) REAL(poll)(kernels.data(), kernels.size(), 0);
  int ready = 0;
  for (std::size_t index = 0; index < fds.size(); ++index) {
    fds[index].revents = static_cast<short>(fds[index].revents | kernels[index].revents);
    if (fds[index].revents != 0) ++ready;
  }
  return ready;
}

int poll_until(std::span<pollfd> fds, TimePoint deadline, const sigset_t* signals) {
  Call call;
  Runtime* runtime = Runtime::get();
  if (runtime == nullptr) return call.result(-ENOMEM);
  StackRoom room;
  PollFds storage(fds.size(), &room.resource);
  const std::span kernels(storage.data(), storage.size());
  int ready = 0;
  const int error =
      runtime->wait({deadline, kernels, signals}, [&] { return (ready = count_ready(fds, kernels)) > 0; });
  runtime->expect_writes(ready);
  return call.result(error == -EAGAIN || error == 0 ? ready : error);
}

// The three sets of select(), which may be larger than FD_SETSIZE.
class Sets {
 public:
  Sets(int count, fd_set* read, fd_set* write, fd_set* except) : count_(count), sets_{read, write, except} {}

  [[nodiscard]] bool concern_us() const {
    for (int fd = 0; fd < std::min(count_, descriptors_end()); ++fd) {
      if (concerns_us(fd) && events_of(fd) != 0) return true;
    }
    return false;
  }

  int wait(TimePoint deadline, const sigset_t* signals) {
    StackRoom room;
    PollFds fds(&room.resource);
    for (int fd = 0; fd < count_; ++fd) {
      if (const short events = events_of(fd); events != 0) fds.push_back({fd, events, 0});
    }
    for (;;) {
      const int result = poll_until({fds.data(), fds.size()}, deadline, signals);
      if (result < 0) return result;
      if (std::ranges::any_of(fds, [](const pollfd& one) { return (one.revents & POLLNVAL) != 0; })) {
        errno = EBADF;
        return -1;
      }
      const int ready = store(fds);
      if (ready > 0 || result == 0) return ready;
      // A hang-up that none of its sets reports would end every wait at once.
      fds.erase(std::remove_if(fds.begin(), fds.end(), [](const pollfd& one) { return one.revents != 0; }),
                fds.end());
    }
  }

 private:
  static constexpr std::array<short, 3> kAsked{POLLIN, POLLOUT, POLLPRI};
  static constexpr std::array<short, 3> kReported{POLLIN | POLLHUP | POLLERR, POLLOUT | POLLERR, POLLPRI};

  [[nodiscard]] fd_mask& word(std::size_t set, int fd) const {
    return reinterpret_cast<fd_mask*>(sets_[set])[fd / NFDBITS];
  }
  static fd_mask bit(int fd) { return static_cast<fd_mask>(1UL << (fd % NFDBITS)); }

  [[nodiscard]] short events_of(int fd) const {
    int events = 0;
    for (std::size_t set = 0; set < sets_.size(); ++set) {
      if (sets_[set] != nullptr && (word(set, fd) & bit(fd)) != 0) events |= kAsked[set];
    }
    return static_cast<short>(events);
  }

  int store(const PollFds& fds) {
    int ready = 0;
    for (const pollfd& one : fds) {
      for (std::size_t set = 0; set < sets_.size(); ++set) {
        if ((one.events & kAsked[set]) == 0) continue;
        const bool holds = (one.revents & kReported[set]) != 0;
        word(set, one.fd) = holds ? word(set, one.fd) | bit(one.fd) : word(set, one.fd) & ~bit(one.fd);
        if (holds) ++ready;
      }
    }
    return ready;
  }

  int count_;
  std::array<fd_set*, 3> sets_;
};

}  // namespace

// glibc declares the array write-only, though the call reads it.
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

EXPORT int poll(pollfd* fds, nfds_t count, int timeout_ms) {
  return concerns_us(fds, count) ? poll_until({fds, count}, deadline_after_ms(timeout_ms), nullptr)
                                 : REAL(poll)(fds, count, timeout_ms);
}

EXPORT int ppoll(pollfd* fds, nfds_t count, const timespec* timeout, const sigset_t* signals) {
  return concerns_us(fds, count) ? poll_until({fds, count}, deadline_after(timeout), signals)
                                 : REAL(ppoll)(fds, count, timeout, signals);
}

EXPORT int select(int count, fd_set* read, fd_set* write, fd_set* except, timeval* timeout) {
  Sets sets(count, read, write, except);
  if (!sets.concern_us()) return REAL(select)(count, read, write, except, timeout);
  if (timeout == nullptr) return sets.wait(kNever, nullptr);
  const timespec limit{timeout->tv_sec, timeout->tv_usec * 1000};
  const TimePoint deadline = deadline_after(&limit);
  const int result = sets.wait(deadline, nullptr);
  const timespec left = time_until(deadline);
  *timeout = {left.tv_sec, left.tv_nsec / 1000};
  return result;
}

EXPORT int pselect(int count, fd_set* read, fd_set* write, fd_set* except, const timespec* timeout,
                   const sigset_t* signals) {
  Sets sets(count, read, write, except);
  return sets.concern_us() ? sets.wait(deadline_after(timeout), signals)
                           : REAL(pselect)(count, read, write, except, timeout, signals);
}

// What _FORTIFY_SOURCE compiles these calls to.
EXPORT int __poll_chk(pollfd* fds, nfds_t count, int timeout_ms, size_t capacity) {
  if (capacity / sizeof *fds < count) __chk_fail();
  return poll(fds, count, timeout_ms);
}

EXPORT int __ppoll_chk(pollfd* fds, nfds_t count, const timespec* timeout, const sigset_t* signals,
                       size_t capacity) {
  if (capacity / sizeof *fds < count) __chk_fail();
  return ppoll(fds, count, timeout, signals);
}
