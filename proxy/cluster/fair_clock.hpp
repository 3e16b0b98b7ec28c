// Shares a rate evenly among those who want it. Each account has a clock, which its bytes move on by as much
// as they would take at its share. One member keeps it for the cluster. Shared by the workers. No I/O.
#pragma once

#include <map>
#include <mutex>

#include "proxy/common.hpp"

namespace proxy::cluster {

class FairClock {
 public:
  // For bytes that have been taken. Returns how long the account must wait before it takes more.
  Duration charge(const std::string& account, std::uint64_t bytes, std::uint64_t bytes_per_second,
                  TimePoint now) {
    // So that a reader that wakes late loses nothing.
    const TimePoint earliest = now - std::chrono::milliseconds(200);
    const std::scoped_lock lock(mutex_);
    std::erase_if(clocks_, [earliest](const auto& clock) { return clock.second <= earliest; });
    TimePoint& clock = clocks_.try_emplace(account, earliest).first->second;
    const double seconds =
        static_cast<double>(bytes * clocks_.size()) / static_cast<double>(bytes_per_second);
    clock += std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds));
    return std::max(clock - now, Duration{});
  }

 private:
  std::mutex mutex_;
  std::map<std::string, TimePoint> clocks_;  // Of those that are using their share.
};

}  // namespace proxy::cluster
