// How deep a stream's ring is, and who pays for it.
#include "sdp/protocol/hub.hpp"
#include "sdp/protocol/link.hpp"
#include "sdp/protocol/stream.hpp"

namespace sdp {

std::size_t Stream::ring_bytes(std::uint32_t depth, std::uint32_t buffer_bytes) {
  // The first and last chunk of the unread bytes may each be nearly empty.
  return (std::size_t{depth - Credits::kReserved} * buffer_bytes) + (2 * ChunkPool::kChunkBytes);
}

std::uint32_t Stream::ring_used() const { return cost_of(unread()); }

std::uint32_t Stream::room() const {
  const std::uint32_t free = depth_ - std::min<std::uint32_t>(depth_, ring_used());
  // With three credits on both sides, each update would cost the sender its only payload credit.
  return free >= std::min<std::uint32_t>(depth_, 4) ? free : Credits::kReserved;
}

// A reader that lags would otherwise grant a few credits after each read, and wake the writer for each.
bool Stream::should_grant() const {
  constexpr std::uint32_t kBatchedDepthMin = 16;
  return credits_.should_grant(room(), depth_ >= kBatchedDepthMin ? depth_ / 2U : 0);
}

std::uint32_t Stream::depth_min() const {
  return carrier_->ring_fixed() ? carrier_->terms().own_ring : hub_.first_ring(link()->is_client());
}

std::uint32_t Stream::depth_max() const {
  return carrier_->ring_fixed() ? depth_min() : std::max<std::uint32_t>(depth_min(), hub_.settings.ring_max);
}

void Stream::set_depth(std::uint32_t depth) {
  depth = std::clamp(depth, depth_min(), depth_max());
  if (depth > charged_) {
    const std::size_t more = std::size_t{depth - charged_} * unit_;
    if (!(depth == depth_min() ? hub_.budget.reserve(more) : hub_.budget.grow(more))) return;
    charged_ = static_cast<std::uint16_t>(depth);
  }
  if (depth != depth_) ++(depth > depth_ ? hub_.counters.ring_grows : hub_.counters.ring_shrinks);
  depth_ = static_cast<std::uint16_t>(depth);
  if (depth > depth_min()) {
    hub_.watch_grown(*this);
  } else {
    grown_hook.unlink();
  }
  refund();
}

void Stream::refund() {
  const std::uint32_t needed =
      std::max<std::uint32_t>(depth_, std::max(credits_.granted(), Credits::kReserved) + ring_used());
  if (needed >= charged_) return;
  hub_.budget.release(std::size_t{charged_ - needed} * unit_);
  charged_ = static_cast<std::uint16_t>(needed);
}

void Stream::retune() {
  set_depth(depth_);
  credits_.on_room_changed();
  send_later();
}

void Stream::shrink_if_slow() {
  if (std::exchange(read_lately_, 0) < std::size_t{depth_} * unit_ / 2) set_depth(depth_ / 2U);
}

}  // namespace sdp
