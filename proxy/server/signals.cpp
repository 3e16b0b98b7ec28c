#include "proxy/server/signals.hpp"

#include <csignal>
#include <initializer_list>

namespace proxy {
namespace {

void set_held(std::initializer_list<int> numbers, bool held) {
  sigset_t ours;
  sigemptyset(&ours);
  for (const int number : numbers) sigaddset(&ours, number);
  pthread_sigmask(held ? SIG_BLOCK : SIG_UNBLOCK, &ours, nullptr);
}

}  // namespace

void hold_reloads(bool held) { set_held({SIGHUP, SIGUSR2}, held); }

void hold_signals(bool held) {
  hold_reloads(held);
  set_held({SIGTERM, SIGINT, SIGCHLD}, held);
}

}  // namespace proxy
