#include "sdp/preload/threads.hpp"

#include <pthread.h>

#include <fstream>

#include "sdp/preload/runtime.hpp"

namespace sdp::preload {
namespace {

std::atomic<int> our_threads;
std::atomic<bool> main_has_left;
pthread_key_t main_thread_key;
sigset_t main_signal_mask;

// Runs for pthread_exit(), thrd_exit() and a cancellation alike, but not for exit().
void on_main_thread_end(void* /*value*/) {
  pthread_sigmask(SIG_SETMASK, nullptr, &main_signal_mask);
  main_has_left = true;
  const Call wakes_the_helper;
}

__attribute__((constructor)) void at_start() {
  if (pthread_key_create(&main_thread_key, on_main_thread_end) != 0) return;
  watch_main_thread();
  pthread_atfork(nullptr, nullptr, watch_main_thread);
}

}  // namespace

bool start_thread(const char* name, std::function<void()> body) {
  const auto run = [](void* given) -> void* {
    (*std::unique_ptr<std::function<void()>>(static_cast<std::function<void()>*>(given)))();
    --our_threads;
    return nullptr;
  };
  auto* given = new std::function<void()>(std::move(body));
  const SignalsBlocked inherited_by_the_thread;
  pthread_t thread{};
  if (pthread_create(&thread, nullptr, run, given) != 0) {
    delete given;
    return false;
  }
  ++our_threads;
  pthread_setname_np(thread, name);
  pthread_detach(thread);
  return true;
}

void watch_main_thread() {
  our_threads = 0;
  main_has_left = false;
  pthread_setspecific(main_thread_key, &main_thread_key);
}

bool main_thread_has_left() { return main_has_left; }

bool only_our_threads_remain() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    // The main thread is counted until the process ends.
    if (int threads = 0; word == "Threads:" && status >> threads) return threads == our_threads + 1;
  }
  return false;
}

void exit_for_program() {
  pthread_sigmask(SIG_SETMASK, &main_signal_mask, nullptr);
  std::exit(0);
}

}  // namespace sdp::preload
