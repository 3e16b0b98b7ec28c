// Our own threads inside the program's process.
#pragma once

#include <csignal>
#include <functional>

#include "sdp/base/pinned.hpp"

namespace sdp::preload {

// All of them, in this thread, while it lives.
class SignalsBlocked : Pinned {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

// Detached, and never the one that a signal of the program's is delivered to. False on failure.
bool start_thread(const char* name, std::function<void()> body);

// Makes the calling thread the one whose end main_thread_has_left() reports, and forgets our threads: for the
// start of a process, by exec or by fork.
void watch_main_thread();
bool main_thread_has_left();
// A process ends with its last thread, and ours must not count.
bool only_our_threads_remain();
// Ends it as the program's last thread would have.
[[noreturn]] void exit_for_program();

}  // namespace sdp::preload
