#include "sdp/verbs/plan.hpp"

#include <algorithm>
#include <bit>

namespace sdp::verbs {
namespace {
// One less than a power of two, because drivers add one and round up.
constexpr std::size_t kCompletionsWithSharedQueue = 4095;
constexpr std::size_t kCompletionsWithPrivateRings = 65535;
constexpr std::size_t kCompletionBytes = 64;
constexpr std::size_t kSendQueueBytes = std::size_t{64} * 1024;
// A smaller share would be of no use, so with very many engines and devices the first ones get this much.
constexpr std::size_t kShareBlocksMin = 24;
}  // namespace

Plan Plan::make(const Settings& settings, bool shared_queue, std::size_t lockable, std::size_t devices) {
  Plan plan{.completions = kCompletionsWithPrivateRings, .blocks_max = SIZE_MAX};
  if (shared_queue) {
    plan.completions = std::max(kCompletionsWithSharedQueue, (std::size_t{8} * settings.shared_ring) - 1);
    plan.shared_ring = settings.shared_ring;
    plan.blocks_max = settings.pool_bytes_max() / settings.buffer_bytes;
  }
  if (lockable == SIZE_MAX) return plan;

  const std::size_t even_share = lockable / settings.links_max / std::max<std::size_t>(devices, 1);
  const std::size_t share = std::min(lockable, std::max(even_share, kShareBlocksMin * settings.buffer_bytes));
  const std::size_t affordable = std::bit_floor(std::max(share / 16 / kCompletionBytes, kCompletionsMin + 1));
  plan.completions = std::min(plan.completions, affordable - 1);
  plan.blocks_max = std::min(plan.blocks_max, share / 4 * 3 / settings.buffer_bytes);
  // Short of memory, the ring takes half of what there is, and leaves the rest for sends.
  if (plan.shared_ring + kBlocksLeftForSends > plan.blocks_max && shared_queue)
    plan.shared_ring = plan.blocks_max / 2;
  plan.full_size_links = share / 8 / kSendQueueBytes;
  if (!shared_queue)
    plan.full_size_links = std::min(plan.full_size_links, plan.blocks_max / 2 / kSharedLink.private_ring);
  plan.headroom_bytes = std::min(2 * kSendQueueBytes, lockable / 8);
  return plan;
}

}  // namespace sdp::verbs
