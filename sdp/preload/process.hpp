// What fork(), exec() and exit() mean for the connections of a process.
#pragma once

#include <sched.h>

#include <cerrno>

namespace sdp::preload {

// These three need the runtime's lock.
void watch_forks();
// Bridges the sockets that a new program would inherit.
void prepare_for_spawn();
void prepare_for_exec();

// Around a fork that runs no handlers, such as _Fork() or clone(). Another thread may have held malloc's
// lock, so the child allocates nothing: it keeps its connections, which are bridged, and leaves the rest to
// the kernel.
void before_fork();
void after_fork_in_parent();
void after_bare_fork_in_child();

inline bool is_like_fork(long clone_flags) { return (clone_flags & (CLONE_VM | CLONE_FILES)) == 0; }

template <class Fork>
long bare_fork(Fork fork) {
  before_fork();
  const long child = fork();
  const int cause = errno;
  if (child == 0) {
    after_bare_fork_in_child();
  } else {
    after_fork_in_parent();
  }
  errno = cause;
  return child;
}

// Sends what is still buffered, and closes every connection as the kernel would.
void prepare_for_exit(bool flush_stdio);

}  // namespace sdp::preload
