// A descriptor table of our own, for bridges that would otherwise use up the program's.
//
// RLIMIT_NOFILE bounds each table, and a thread can have one to itself. The annex is such a thread. It runs
// one task at a time while the caller waits, so a task may touch whatever its caller may, except descriptors.
// The runtime's poller is in both tables, and so reports the annex's sockets like any others.
#pragma once

#include <semaphore.h>

#include <cerrno>
#include <cstddef>

#include "sdp/base/pinned.hpp"
#include "sdp/base/unique_fd.hpp"

namespace sdp::preload {

// All of it needs the runtime's lock.
class Annex : Pinned {
 public:
  // Starts another if all are full. Null if this kernel or sandbox allows none.
  static Annex* with_room(int poller_fd);
  // Their descriptors close with them.
  static void stop_all();
  // In a forked child, which has none of the threads.
  static void abandon_all();

  // Returns the task's result, and its errno.
  template <class Task>
  auto run(Task task) {
    decltype(task()) result{};
    auto keep_result = [&] { result = task(); };
    execute([](void* closure) { (*static_cast<decltype(keep_result)*>(closure))(); }, &keep_result);
    return result;
  }

  // A forked child has no annex. It gets descriptors by take(), in the order that its parent gives them.
  void give(int fd);
  UniqueFd take();

  std::size_t descriptors = 0;

 private:
  Annex();
  bool start(int poller_fd);
  void serve();
  void execute(void (*task)(void*), void* closure);

  sem_t posted_{};
  sem_t finished_{};
  void (*task_)(void*) = nullptr;  // Null stops the thread.
  void* closure_ = nullptr;
  int errno_ = 0;
  UniqueFd taking_end_;  // In the program's table.
  int giving_end_ = -1;  // In ours.
};

}  // namespace sdp::preload
