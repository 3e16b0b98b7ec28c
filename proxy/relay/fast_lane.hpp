// Deeper kernel queues for a long splice or sendfile to a peer that keeps reading. The worker then moves a
// megabyte at a time and sleeps in between. Lanes are few, because with many transfers it seldom sleeps
// anyway.
#pragma once

#include "proxy/io/channel.hpp"

namespace proxy {

class FastLane : Pinned {
 public:
  static constexpr std::size_t kPipeBytes = std::size_t{1024} * 1024;

  // Null if `to` has not earned one, or none is free. `pipe`, if there is one, must outlive the lane.
  static std::unique_ptr<FastLane> open(Loop& loop, Channel& to, const Pipe* pipe);
  ~FastLane();

 private:
  FastLane(Loop& loop, Channel& to, const Pipe* pipe);

  Loop& loop_;
  Channel& to_;
  const Pipe* pipe_;
};

}  // namespace proxy
