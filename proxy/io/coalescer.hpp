// Under load, a worker that runs out of work pauses briefly before it asks to be woken, as a network card
// moderates interrupts. Work then comes in batches, and its senders are spared a wake-up for each.
//
// It pauses only while that is a small part of what clients wait anyway, so a lone client never pays.
#pragma once

#include <algorithm>
#include <utility>

#include "sdp/base/clock.hpp"

namespace proxy {

class Coalescer {
 public:
  void set_pause(sdp::Duration pause) { pause_ = pause; }

  // `cycle` is the time since its connection's last reply, or since it was accepted.
  void on_reply(sdp::Duration cycle) { ++(cycle >= kPausesInCycle * pause_ ? patient_ : hurried_); }

  // Zero for none.
  sdp::Duration next_pause(sdp::TimePoint now) {
    if (now >= period_ends_) {
      const bool loaded = patient_ >= kPatientMin && patient_ >= hurried_ && now < period_ends_ + kPeriod;
      misses_left_ = loaded ? kMissesMax : 0;
      patient_ = hurried_ = 0;
      period_ends_ = now + kPeriod;
    }
    return misses_left_ > 0 ? pause_ : sdp::Duration::zero();
  }

  // A pause that gathers nothing costs a wake-up instead of saving one.
  void on_pause_ended(bool found_work) {
    misses_left_ = std::min(kMissesMax, misses_left_ + (found_work ? 1 : -1));
  }

 private:
  static constexpr auto kPeriod = std::chrono::milliseconds(10);
  static constexpr int kPausesInCycle = 10;
  static constexpr int kPatientMin = 50;
  static constexpr int kMissesMax = 8;

  sdp::Duration pause_{};
  sdp::TimePoint period_ends_;
  int patient_ = 0;
  int hurried_ = 0;
  int misses_left_ = 0;
};

}  // namespace proxy
