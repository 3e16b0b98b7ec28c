#pragma once

#include "proxy/common.hpp"

namespace proxy {

// A timeout that starts again whenever bytes move, and only then: a wake-up alone is no progress.
class Stall {
 public:
  TimePoint deadline(TimePoint now, std::uint64_t bytes_moved, Duration limit) {
    if (std::exchange(bytes_moved_, bytes_moved) != bytes_moved) since_ = now;
    return limit == Duration::max() ? kNever : since_ + limit;
  }

 private:
  std::uint64_t bytes_moved_ = UINT64_MAX;
  TimePoint since_;
};

}  // namespace proxy
