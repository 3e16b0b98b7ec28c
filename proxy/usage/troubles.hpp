// What has gone wrong with which origin. The workers share it. It keeps only the latest few, since clients
// choose the hosts.
#pragma once

#include <algorithm>
#include <map>
#include <mutex>

#include "proxy/common.hpp"

namespace proxy::usage {

class Troubles {
 public:
  static constexpr std::size_t kKeptMax = 64;
  struct Count {
    std::uint64_t times = 0;
    std::uint64_t latest = 0;
  };
  using Counts = std::map<std::pair<std::string, std::string>, Count>;  // By host and cause.

  void note(Bytes host, Bytes cause) {
    const std::scoped_lock lock(mutex_);
    Count& count = counts_[{std::string(host), std::string(cause)}];
    count = {count.times + 1, ++noted_};
    if (counts_.size() > kKeptMax)
      counts_.erase(std::ranges::min_element(counts_, {}, [](const auto& one) { return one.second.latest; }));
  }
  Counts counts() {
    const std::scoped_lock lock(mutex_);
    return counts_;
  }

 private:
  std::mutex mutex_;
  Counts counts_;
  std::uint64_t noted_ = 0;
};

}  // namespace proxy::usage
