// How many connections one download should use. It doubles them for as long as that pays, which it does where
// the origin limits each one's rate, or the path is long.
#pragma once

#include <algorithm>
#include <utility>

#include "proxy/common.hpp"
#include "proxy/context/uplink.hpp"

namespace proxy::fill {

class ConnectionCount {
 public:
  // Past this many in all, the uplink is taken to be full: one download's gain could not be told from noise.
  static constexpr std::size_t kCrowd = 32;

  ConnectionCount(TimePoint now, std::size_t most, const Uplink& uplink)
      : uplink_(uplink), since_(now), most_(most), all_bytes_(uplink.bytes) {}

  [[nodiscard]] std::size_t wanted() const { return wanted_; }
  void on_bytes(std::uint64_t count) { bytes_ += count; }
  // The origin will not have so many, for now.
  void on_refusal(TimePoint now) {
    wanted_ = before_ = std::max<std::size_t>(1, wanted_ - 1);
    if (now >= next_try_) rest(now);
  }

  void update(TimePoint now, Duration round_trip, std::uint64_t bytes_left) {
    constexpr double kGainWorthHaving = 0.3;
    constexpr double kSecondsWorthSaving = 2;
    // A trial must outlast a new connection's slow start.
    const Duration trial =
        std::clamp<Duration>(10 * round_trip, std::chrono::milliseconds(500), std::chrono::seconds(5));
    if (now - since_ < trial) return;
    const double seconds = std::chrono::duration<double>(now - std::exchange(since_, now)).count();
    const double rate = static_cast<double>(std::exchange(bytes_, 0)) / seconds;
    const std::uint64_t all_bytes = uplink_.bytes;
    const double all_rate = static_cast<double>(all_bytes - std::exchange(all_bytes_, all_bytes)) / seconds;
    const double gain = std::min(rate - rate_before_, all_rate - all_rate_before_);
    const std::size_t before = std::exchange(before_, wanted_);
    const std::size_t crowd = std::max(kCrowd, most_);
    if (before < wanted_ && gain < kGainWorthHaving * rate_before_) {
      wanted_ = before_ = before;
      rest(now);
    } else if (uplink_.connections > crowd) {
      wanted_ = before_ = std::max<std::size_t>(1, wanted_ / 2);
    } else if (now >= next_try_ && rate > 0 && static_cast<double>(bytes_left) > kSecondsWorthSaving * rate &&
               uplink_.connections + wanted_ <= crowd) {
      wanted_ = std::min(2 * wanted_, most_);
    }
    rate_before_ = rate;
    all_rate_before_ = all_rate;
  }

 private:
  // A hiccup can spoil a trial, so no verdict is final. The next one comes later each time.
  void rest(TimePoint now) { next_try_ = now + std::exchange(rest_, 4 * rest_); }

  const Uplink& uplink_;
  TimePoint since_;
  TimePoint next_try_;
  Duration rest_ = std::chrono::seconds(1);
  std::size_t most_;
  std::size_t wanted_ = 1;
  std::size_t before_ = 1;
  std::uint64_t bytes_ = 0;
  std::uint64_t all_bytes_;
  double rate_before_ = 0;
  double all_rate_before_ = 0;
};

}  // namespace proxy::fill
