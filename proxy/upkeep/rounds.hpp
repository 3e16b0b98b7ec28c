// What one worker does each second, with or without traffic. It calls on one member, which shows whether that
// is up and has news of pins, and it sees to the pins' disk.
#pragma once

#include "proxy/context/context.hpp"

namespace proxy::upkeep {

class Rounds {
 public:
  explicit Rounds(Services& services) : services_(services) {}
  // They go on for as long as there is a cluster or a disk.
  void start() { next_.run_by(services_.loop.now()); }

 private:
  void make_round();
  void call_on_members(const cluster::Roster& roster);
  Task<Done> call_on(Job& job, cluster::MemberPtr member);
  Task<Done> tend_pins(Job& job);

  Services& services_;
  const TimePoint began_ = Clock::now();
  std::size_t count_ = 0;
  std::size_t last_missed_ = 0;  // Those that seem down are called on in turn too.
  std::size_t calls_ = 0;        // Those under way.
  bool is_tending_ = false;
  log::Throttle complaints_;
  DeferredCall next_{services_.loop, [this] { make_round(); }};
};

}  // namespace proxy::upkeep
