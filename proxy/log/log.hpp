// The daemon's own messages, on stderr. They are written by a thread of their own, so a call never blocks.
#pragma once

#include <atomic>
#include <string>

#include "proxy/common.hpp"

namespace proxy::log {

void start();
// Writes what is queued. If stderr does not take it within a second, ends the process with `exit_status`.
void stop(int exit_status);
void set_level(const std::string& level);

void debug(Bytes text);
void info(Bytes text);
void warning(Bytes text);
void error(Bytes text);

// For what a flood of clients could cause: lets one line pass every ten seconds.
class Throttle {
 public:
  bool allows(TimePoint now) {
    TimePoint next = next_.load(std::memory_order_relaxed);
    return now >= next && next_.compare_exchange_strong(next, now + std::chrono::seconds(10));
  }

 private:
  std::atomic<TimePoint> next_{};
};

}  // namespace proxy::log
