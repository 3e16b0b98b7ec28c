// Decides how long to spin before sleeping, by keeping an account of what spinning has lately found.
//
// A spin that finds work saves a sleep, and one that finds none is a loss. We spin only what has been saved,
// so it costs no more than sleeping would have. A peer that needs our core never answers a spin, and so ends
// it.
#pragma once

#include <algorithm>
#include <utility>

#include "sdp/base/clock.hpp"

namespace sdp {

class SpinPolicy {
 public:
  // `limit` is the longest spin, and so what a sleep is held to cost the two ends, in CPU and in delay.
  explicit SpinPolicy(Duration limit) : limit_(limit) {}

  [[nodiscard]] Duration allowance() const { return std::min(saved_, limit_); }

  // `waited` runs from when there was nothing to do until there was, asleep or not.
  void on_wait(Duration waited, TimePoint now = Clock::now()) {
    if (saved_ > Duration::zero()) saved_ += waited <= allowance() ? limit_ - waited : -allowance();
    saved_ = std::min(saved_, kSavedLimits * limit_);
    ++waits_;
    // A peer that sleeps answers too late for a spin to pay. So trials go by the clock, and both ends of a
    // local link make theirs together.
    const std::int64_t period = now.time_since_epoch() / kTrialPeriod;
    if (std::exchange(period_, period) != period && std::exchange(waits_, 0) >= kWaitsForTrial)
      saved_ = std::max(saved_, kTrialLimits * limit_);
  }

 private:
  static constexpr int kSavedLimits = 16;
  static constexpr int kTrialLimits = 4;
  static constexpr Duration kTrialPeriod = std::chrono::milliseconds(32);
  static constexpr int kWaitsForTrial = 100;

  Duration limit_;
  Duration saved_{};
  std::int64_t period_ = 0;
  int waits_ = 0;
};

}  // namespace sdp
