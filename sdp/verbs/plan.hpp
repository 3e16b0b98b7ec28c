// How large one engine's queues and pool on one device may be.
//
// An adapter's driver pins its queues as well as our buffers, and RLIMIT_MEMLOCK covers both, for every
// engine and device of the process together. So each gets an even share: three quarters for buffers, the rest
// for queues.
#pragma once

#include "sdp/settings.hpp"

namespace sdp::verbs {

inline constexpr std::size_t kCompletionsMin = 255;
// No receive ring may take the last of the pool.
inline constexpr std::size_t kBlocksLeftForSends = 8;

struct Plan {
  // `lockable` is the process's limit, or SIZE_MAX.
  static Plan make(const Settings& settings, bool shared_queue, std::size_t lockable, std::size_t devices);

  std::size_t completions = 0;
  std::size_t shared_ring = 0;
  std::size_t blocks_max = 0;              // Private rings may go past it, since a link cannot do without.
  std::size_t full_size_links = SIZE_MAX;  // Later ones get short queues.
  std::size_t headroom_bytes = 0;          // What the pool must leave lockable, for new links' queues.
};

// The queues of one link.
struct LinkShape {
  std::uint32_t send_depth;
  std::uint32_t inline_bytes;
  std::uint16_t private_ring;  // For a shared link on a device with no shared queue.
};
// A plain link's send queue is the largest part of an idle connection, so it is short and has no inline room.
inline constexpr LinkShape kPlainLink{7, 0, 0};
// On mlx5 these send queues pin 64 KiB and 8 KiB.
inline constexpr LinkShape kSharedLink{127, 192, 32};
inline constexpr LinkShape kShortSharedLink{31, 48, 8};

}  // namespace sdp::verbs
