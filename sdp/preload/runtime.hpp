// The one engine of a process, and who drives it.
//
// A thread in one of our calls drives it itself, under the lock. Of the threads that sleep, one leads: it
// also waits on the engine's descriptor, and wakes the others. While the program is away, the helper thread
// leads.
#pragma once

#include <poll.h>

#include <cerrno>
#include <csignal>
#include <deque>
#include <mutex>

#include "sdp/engine.hpp"
#include "sdp/preload/table.hpp"

namespace sdp::preload {

// Holds the lock for one call from the program, and keeps its errno.
class Call : Pinned {
 public:
  Call();
  ~Call();

  // Turns a result or a negated errno into what the C library would return.
  template <class Number>
  Number result(Number value) {
    if (value >= 0) return value;
    errno_ = static_cast<int>(-value);
    return -1;
  }

 private:
  int errno_ = errno;
};

// Lets go of the lock, and of `inside`, for a system call that may block.
class Unlocked : Pinned {
 public:
  Unlocked();
  ~Unlocked();
};

struct Wait {
  TimePoint deadline = kNever;
  std::span<const pollfd> kernel_fds{};  // Also end the sleep.
  const sigset_t* signals = nullptr;
  bool restartable = false;  // Goes on after a handler that has SA_RESTART.
};

// Some handler has been installed with SA_RESTART.
extern std::atomic<bool> restarting_handlers;

class Runtime : Pinned {
 public:
  // Starts it if need be; null if the process is out of descriptors or threads.
  static Runtime* get();
  static Runtime* running() { return instance_.load(std::memory_order_acquire); }
  // In this process, or one that it was forked from.
  static bool ever_started() { return ever_started_; }
  // In a forked child: forgets the parent's runtime, and closes its descriptors.
  static void abandon();

  // Returns 0 once `ready` says so, else -EAGAIN or -EINTR. `ready` must call watch() on what it finds
  // unready.
  template <class Ready>
  int wait(const Wait& how, Ready ready) {
    return wait_until(how, [](void* closure) -> bool { return (*static_cast<Ready*>(closure))(); }, &ready);
  }
  static void watch(File& file) { file.waiters |= waiter_bit_; }
  static void notify(File& file);
  // A thorough turn asks the kernel too, and so misses nothing that has happened. False if nothing had.
  bool progress(bool thorough);
  // A program that was just handed many events will write to many sockets, and come back soon.
  // Until then its writes gather, and leave in few sends.
  void expect_writes(int events) { calls_before_flush_ = events > 1 ? kCallsGatheredMax : 0; }

  Poller poller;
  Budget budget;
  Engine engine;
  std::map<Address, TimePoint> without_sdp;  // Destinations, and until when.

 private:
  friend class Call;
  static constexpr int kCallsGatheredMax = 96;

  struct Waiter {
    UniqueFd wakeup;
    std::uint64_t bit = 0;
    std::vector<pollfd> fds;
    bool taken = false;
    bool asleep = false;
    bool signalled = false;
    bool can_lead = true;

    void wake();
  };

  Runtime();
  int wait_until(const Wait& how, bool (*ready)(void*), void* closure);
  Waiter* take_waiter();
  int sleep(Waiter& waiter, const Wait& how);
  void stand_down(Waiter& waiter);
  void on_call_end();
  void help();

  static inline std::atomic<Runtime*> instance_;
  static inline std::atomic<bool> ever_started_;
  static inline constinit thread_local std::uint64_t waiter_bit_ __attribute__((tls_model("initial-exec"))) =
      0;
  static inline constinit thread_local Waiter* sleeping_ __attribute__((tls_model("initial-exec"))) = nullptr;

  std::deque<Waiter> waiters_;
  Waiter helper_;
  Waiter* leader_ = nullptr;
  TimePoint leader_deadline_;
  TimePoint polled_at_;
  SpinPolicy spin_;
  std::atomic<std::uint64_t> turns_{0};

  int calls_before_flush_ = 0;
  int sleepers_ = 0;
  bool helper_ticking_ = true;
  bool helper_leads_ = false;
  bool abandoned_ = false;
};

// For fork(), which must not copy the lock while another thread holds it.
void lock_runtime();
void unlock_runtime();

TimePoint deadline_after(const timespec* timeout);
TimePoint deadline_after_ms(int timeout_ms);
timespec time_until(TimePoint deadline);

}  // namespace sdp::preload
