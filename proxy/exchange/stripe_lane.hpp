// Brings one stripe into a body: from its owner, then the next in rank, then the origin.
#pragma once

#include "proxy/cluster/reputation.hpp"
#include "proxy/cluster/schedule.hpp"
#include "proxy/exchange/body_fill.hpp"

namespace proxy::exchange {

// What the lanes of one download share, all on its worker.
struct StripePlan : Pinned {
  StripePlan(std::shared_ptr<Download> whole, cluster::RosterPtr members, std::uint64_t first);

  // A signed range cannot be cut up, so all of it is stripe 0.
  [[nodiscard]] std::uint64_t stripe_at(std::uint64_t position) const {
    return download->keeps_its_range ? 0 : position / stripe_bytes;
  }
  [[nodiscard]] std::uint64_t end_of(std::uint64_t stripe) const {
    return download->keeps_its_range ? end : std::min(end, (stripe + 1) * stripe_bytes);
  }

  std::shared_ptr<Download> download;
  cluster::RosterPtr roster;
  std::uint64_t end;
  std::uint64_t stripe_bytes;
  cluster::Placement placement;
  cluster::Schedule schedule;
  cluster::Reputation reputation;
  Notifier on_change;          // A lane has ended, or the first byte has come.
  bool has_begun = false;      // Until then, one lane finds out whether the version is still to be had.
  bool is_deserted = false;    // No reader is within its reach, so it schedules no more.
  bool has_told_home = false;  // That the origin has another version now.
};

// The claim says where to start. `turn` is unset for a stripe that a reader wants out of turn.
void start_stripe_lane(const std::shared_ptr<StripePlan>& plan, cache::ClaimPtr claim,
                       std::optional<cluster::Schedule::Turn> turn);

// A stripe is asked for whole, and a reader anywhere in it does better to wait than to ask again.
inline constexpr cache::Pace kStripePace{std::uint64_t{1} << 30, std::uint64_t{1} << 30};

}  // namespace proxy::exchange
