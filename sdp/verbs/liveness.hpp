// What a link's silence means, judged once each keep-alive period.
#pragma once

#include <cstdint>
#include <utility>

#include "sdp/base/clock.hpp"

namespace sdp::verbs {

class Liveness {
 public:
  enum State : std::uint8_t {
    Fine,
    Silent,    // Nothing has completed since the last check.
    Hoarding,  // And sends have been waiting all that time.
  };

  void on_heard() { heard_ = true; }
  [[nodiscard]] TimePoint next_check() const { return next_check_; }

  State check(TimePoint now, Duration period, bool sending) {
    if (now < next_check_) return Fine;
    // On whole periods, so that all links are checked in one tick, but never straight after the last check.
    next_check_ = TimePoint(((now + period / 2).time_since_epoch() / period + 1) * period);
    const bool was_sending = std::exchange(was_sending_, sending);
    if (std::exchange(heard_, false)) return Fine;
    return was_sending && sending ? Hoarding : Silent;
  }

 private:
  TimePoint next_check_;
  bool heard_ = true;  // The handshake.
  bool was_sending_ = false;
};

}  // namespace sdp::verbs
