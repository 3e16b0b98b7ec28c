#include "proxy/relay/fast_lane.hpp"

namespace proxy {
namespace {
constexpr std::size_t kQueueBytes = std::size_t{4} * 1024 * 1024;
constexpr int kLanesMax = 8;
thread_local int lanes = 0;
}  // namespace

std::unique_ptr<FastLane> FastLane::open(Loop& loop, Channel& to, const Pipe* pipe) {
  // A peer that never reads cannot absorb this much.
  const bool earned = to.bytes_out >= kQueueBytes;
  if (!earned || lanes == kLanesMax || !loop.budget().grow(kQueueBytes + kPipeBytes)) return nullptr;
  return std::unique_ptr<FastLane>(new FastLane(loop, to, pipe));
}

FastLane::FastLane(Loop& loop, Channel& to, const Pipe* pipe) : loop_(loop), to_(to), pipe_(pipe) {
  ++lanes;
  to_.limit_unsent(kQueueBytes);
  if (pipe_ != nullptr) pipe_->resize(kPipeBytes);
}

FastLane::~FastLane() {
  --lanes;
  to_.limit_unsent(0);
  if (pipe_ != nullptr) pipe_->resize(Pipe::kBytes);
  loop_.budget().release(kQueueBytes + kPipeBytes);
}

}  // namespace proxy
