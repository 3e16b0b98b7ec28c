// What one download has learnt of the members: which have let it down, and which hold it up. No I/O.
#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include <vector>

#include "proxy/common.hpp"

namespace proxy::cluster {

class Reputation {
 public:
  // A slow member is avoided once a client has waited for it for `patience` longer than its timely stripes
  // took.
  explicit Reputation(Duration patience) : patience_(patience) {}

  [[nodiscard]] bool is_avoided(std::size_t member) const {
    const auto found = delays_.find(member);
    return found != delays_.end() && found->second >= patience_;
  }
  // Relays have equal loads, so less sets one apart.
  void expect_even_loads() { slowness_ = 4; }
  void avoid(std::size_t member) { delays_[member] = patience_; }

  void on_stripe(std::size_t member, Duration took) {
    // Not wiped out, since even a slow relay has a stripe ready now and then.
    if (const auto found = delays_.find(member);
        found != delays_.end() && !is_avoided(member) && !is_slow(member, took))
      found->second -= std::min(found->second, took);
    recent_.emplace_back(member, took);
    if (recent_.size() > kRecentMax) recent_.pop_front();
  }

  // A client has just spent `waited` waiting for a stripe that was asked for `age` ago.
  void on_wait(std::size_t member, Duration age, Duration waited) {
    if (is_slow(member, age)) delays_[member] += waited;
  }

 private:
  // Only beside the others: a slow origin is slow for all, and changing owners would add to its load.
  [[nodiscard]] bool is_slow(std::size_t member, Duration time) const {
    if (time < patience_ / 8) return false;
    std::vector<Duration> others;
    for (const auto& [other, took] : recent_) {
      if (other != member) others.push_back(took);
    }
    if (others.size() < kSamplesMin) return false;
    const auto median = others.begin() + static_cast<std::ptrdiff_t>(others.size() / 2);
    std::ranges::nth_element(others, median);
    return time > slowness_ * *median;
  }

  static constexpr std::size_t kRecentMax = 32;
  static constexpr std::size_t kSamplesMin = 3;
  // A sound owner that the whole cluster is asking at once is many times slower than an idle one.
  int slowness_ = 32;
  Duration patience_;
  std::deque<std::pair<std::size_t, Duration>> recent_;
  std::map<std::size_t, Duration> delays_;
};

}  // namespace proxy::cluster
