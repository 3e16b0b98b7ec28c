#include "sdp/preload/process.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "sdp/base/limits.hpp"
#include "sdp/preload/backlog.hpp"
#include "sdp/preload/bridge.hpp"
#include "sdp/preload/newer_calls.hpp"
#include "sdp/preload/real.hpp"
#include "sdp/preload/runtime.hpp"
#include "sdp/preload/setup.hpp"
#include "sdp/preload/socket.hpp"
#include "sdp/preload/threads.hpp"

namespace sdp::preload {
namespace {

// How long an exit waits for a peer that takes nothing.
constexpr auto kExitPatience = std::chrono::seconds(30);

pid_t own_pid = 0;  // A child made by a raw clone() has our state, but ran no fork handler.
constinit thread_local bool locked_for_fork = false;

void start_afresh() {
  Runtime::abandon();
  Bridge::abandon_all();
}

void after_fork_in_child() {
  own_pid = getpid();
  if (!locked_for_fork) return;
  start_afresh();
  unlock_runtime();
}

// Drives the engine without letting go of the lock, until `done` or until nothing has moved for too long.
template <class Done>
void drive_until(Runtime& runtime, Duration patience, Done done) {
  std::uint64_t moved = 0;
  for (TimePoint since = Clock::now(); Clock::now() - since < patience;) {
    const bool worked = runtime.progress(true);
    const Bridge::Census census = Bridge::census();
    if (!worked && done(census)) return;
    if (std::exchange(moved, census.bytes_moved) != census.bytes_moved) since = Clock::now();
    if (worked || !runtime.engine.arm()) continue;
    pollfd engine{runtime.poller.fd(), POLLIN, 0};
    const timespec timeout =
        time_until(std::min(runtime.engine.deadline(), Clock::now() + std::chrono::seconds(1)));
    REAL(ppoll)(&engine, 1, &timeout, nullptr);
  }
}

void flush(Runtime& runtime) {
  drive_until(runtime, kExitPatience, [&runtime](const Bridge::Census& census) {
    return census.sending == 0 && runtime.engine.confirm_flushed();
  });
}

[[noreturn]] void keep_bridges(Runtime& runtime) {
  setsid();
  for (const Ref<File>& file : all_files()) {
    for (const int fd : decltype(file->descriptors)(file->descriptors)) untrack(fd);
  }
  for (int fd = 0; fd < descriptors_end(); ++fd) {
    if (owner_of(fd) != Owner::Library) REAL(close)(fd);
  }
  closefrom(descriptors_end());
  raise_soft_limits();
  Bridge::take_all_from_parent();
  drive_until(runtime, Duration::max(), [](const Bridge::Census& census) { return census.open == 0; });
  flush(runtime);
  REAL(_exit)(0);
  __builtin_unreachable();
}

// Leaves the bridges to a detached copy of this process. Shared memory survives a fork; verbs do not.
bool hand_over(Runtime& runtime) {
  const Bridge::Census census = Bridge::census();
  if (census.open == 0 || census.on_verbs > 0) return false;
  if (runtime.engine.usage().links[index_of(Transport::Verbs)] > 0) flush(runtime);
  runtime.engine.close_verbs();
  const SignalsBlocked in_the_copy_too;
  const pid_t child = fork();
  if (child == 0) {
    if (fork() == 0) keep_bridges(runtime);
    REAL(_exit)(0);
  }
  if (child < 0) return false;
  waitpid(child, nullptr, 0);
  Bridge::give_all_to_child();
  start_afresh();
  return true;
}

bool owns_runtime() { return Runtime::running() != nullptr && own_pid == getpid(); }

__attribute__((destructor)) void at_exit() { prepare_for_exit(true); }

// Registered first, so that it runs after the program's own handlers.
__attribute__((constructor)) void watch_quick_exit() {
  std::at_quick_exit([] { prepare_for_exit(false); });
}

}  // namespace

void before_fork() {
  locked_for_fork = !inside;
  if (!locked_for_fork) return;
  {
    const Call call;
    // Which of the two processes will use a socket cannot be known, and the bridge serves both.
    for_each_socket([](Socket& socket) {
      if (socket.backlog() != nullptr) return socket.backlog()->before_fork();
      socket.bridge();
    });
  }
  lock_runtime();
}

void after_fork_in_parent() {
  if (locked_for_fork) unlock_runtime();
}

void after_bare_fork_in_child() {
  if (!locked_for_fork) return;
  if (own_pid != 0) own_pid = getpid();
  forget_files();
  start_afresh();
  watch_main_thread();
  unlock_runtime();
}

void watch_forks() {
  if (own_pid != 0) return;
  own_pid = getpid();
  pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

void prepare_for_spawn() {
  for_each_socket([](Socket& socket) {
    if (std::ranges::any_of(socket.descriptors,
                            [](int fd) { return (fcntl(fd, F_GETFD) & FD_CLOEXEC) == 0; }))
      socket.bridge();
  });
}

void prepare_for_exec() {
  if (!owns_runtime()) return;
  // All of them, because the exec may yet fail; if it does not, the kernel closes what it should.
  for_each_socket([](Socket& socket) { socket.bridge(); });
  if (!hand_over(*Runtime::running())) flush(*Runtime::running());
}

void prepare_for_exit(bool flush_stdio) {
  if (inside || !owns_runtime()) return;
  // The C library does this only after us, and a stream of its may be a bridged socket.
  if (flush_stdio) std::fflush(nullptr);
  const Call call;
  Runtime& runtime = *Runtime::running();
  for_each_socket([](Socket& socket) {
    if (socket.state() == Socket::State::Fresh) return;
    for (const int fd : decltype(socket.descriptors)(socket.descriptors)) {
      const bool bridged = socket.state() == Socket::State::Bridged;
      untrack(fd);
      if (bridged) REAL(close)(fd);
    }
  });
  flush(runtime);
  // A bridge that is still open is one that another process holds.
  if (hand_over(runtime)) return;
  drive_until(runtime, std::chrono::seconds(5),
              [](const Bridge::Census& census) { return census.open == 0; });
  if (const std::size_t held = Bridge::census().open; held > 0) {
    report(kLevelError, "resetting " + std::to_string(held) +
                            " connections that another process still holds: one on verbs cannot outlive the "
                            "process that made it. Give this program a `use tcp` rule");
  }
  Bridge::reset_all();
  flush(runtime);
}

}  // namespace sdp::preload
