// Where URLs have lately led, so that a purge can follow one whose origin would ask for a credential. The
// workers share it.
#pragma once

#include <deque>
#include <map>
#include <mutex>

#include "proxy/common.hpp"

namespace proxy {

class Redirects {
 public:
  void note(std::string key, std::string target) {
    constexpr std::size_t kKeptMax = 4096;
    constexpr std::size_t kPairBytesMax = 2048;
    if (key.size() + target.size() > kPairBytesMax) return;
    const std::scoped_lock lock(mutex_);
    if (const auto [place, is_new] = targets_.insert_or_assign(std::move(key), std::move(target)); is_new)
      order_.push_back(place);
    if (order_.size() <= kKeptMax) return;
    targets_.erase(order_.front());
    order_.pop_front();
  }
  // Empty if none is known.
  std::string target_of(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    return targets_.contains(key) ? targets_.at(key) : "";
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::string> targets_;
  std::deque<decltype(targets_)::iterator> order_;
};

}  // namespace proxy
