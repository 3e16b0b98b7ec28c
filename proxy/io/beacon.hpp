#pragma once

#include <mutex>
#include <vector>

#include "proxy/io/job.hpp"

namespace proxy {

// Wakes jobs on any worker. Subscribe, check the condition once more, then wait; a signal ends the
// subscription.
class Beacon : Pinned {
 public:
  void subscribe(Alarm& alarm);
  void signal();

 private:
  std::mutex mutex_;
  std::vector<std::shared_ptr<Alarm::Bell>> bells_;
};

}  // namespace proxy
