// The part of FillPlan that reads from other members: it keeps several owners sending, a bounded way ahead of
// the readers. Each stripe has a lane, which asks its owner, then the next in rank, then the origin.
#include "proxy/fill/plan.hpp"

namespace proxy::fill {
namespace {
using cluster::Schedule;
constexpr int kMembersTriedMax = 3;
}  // namespace

FillPlan::Stripes::Stripes(Members all, std::uint64_t length)
    : members(std::move(all)),
      bytes(cluster::stripe_bytes(length)),
      placement(members.ids, members.key),
      schedule(placement, 0, members.seed),
      reputation(members.patience) {}

// A signed range cannot be cut up, so all of it is stripe 0.
std::uint64_t FillPlan::stripe_at(std::uint64_t position) const {
  return is_striped() && !terms_.range_is_signed ? position / stripes_->bytes : 0;
}

std::uint64_t FillPlan::end_of(std::uint64_t stripe) const {
  return is_striped() && !terms_.range_is_signed ? std::min(end(), (stripe + 1) * stripes_->bytes) : end();
}

bool FillPlan::is_owners(const Lane& lane) const {
  return lane.giver && (lane.scheduled ? lane.scheduled->owner == lane.giver
                                       : stripes_->placement.owns(*lane.giver, lane.stripe));
}

std::optional<std::size_t> FillPlan::choose_member(Lane& lane) {
  // Once the credential is refused, an owner has only what it holds already, and the rest is in the lifeline.
  if (is_refused_ && lane.members_failed > 0)
    return std::exchange(lane.has_asked_lifeline, true) ? std::nullopt : stripes_->lifeline_holder;
  if (lane.members_failed >= kMembersTriedMax) return std::nullopt;
  return stripes_->placement.best(lane.stripe, [this, &lane](std::size_t member) {
    const bool is_avoided = !is_refused_ && !lane.turn.is_lifeline && stripes_->reputation.is_avoided(member);
    return !is_avoided && stripes_->members.is_up(member);
  });
}

// The end of those that may be asked for now; 0 if no reader will come to them.
std::uint64_t FillPlan::stripes_wanted() {
  const std::uint64_t size = stripes_->bytes;
  // What cannot be stored waits in memory.
  const std::uint64_t window = body_->is_passing() ? Schedule::kLanes : stripes_->schedule.window();
  const std::uint64_t frontier = std::min(end(), stripes_->schedule.end() * size);
  return (std::min(end(), body_->wanted_until(frontier, window * size)) + size - 1) / size;
}

bool FillPlan::awaits_readers(Lane& lane) {
  const bool is_last = lanes_.size() - count(Lane::Leaving) == 1;
  const bool stays = is_last && is_striped() && may_add_lanes() &&
                     (stripes_->schedule.end() * stripes_->bytes < end() || !stripes_->schedule.is_empty()) &&
                     stripes_wanted() > 0;
  if (!stays) set_state(lane, Lane::Leaving);
  return stays;
}

Lane* FillPlan::add_stripe(TimePoint now) {
  Schedule& schedule = stripes_->schedule;
  // Other downloads of this body count too.
  if (count(Lane::Running) + count(Lane::Retired) >= Schedule::kLanes ||
      body_->filler_count(store::Source::Owner) >= Schedule::kLanes)
    return nullptr;
  const std::uint64_t wanted = stripes_wanted();
  if (wanted == 0) return nullptr;
  schedule.extend(wanted);
  while (const auto turn = schedule.next()) {
    if (Lane* lane = fetch_from(turn->stripe * stripes_->bytes, now)) {
      lane->scheduled = turn;
      return lane;
    }
    schedule.finish(*turn);
  }
  return nullptr;
}

Lane* FillPlan::add_shared_lifeline(TimePoint now) {
  if (now < lifeline_due_ || is_refused_) return nullptr;
  const std::uint64_t first =
      std::min({least_position(Lane::Running), stripes_->schedule.end() * stripes_->bytes, end()});
  const double share_left =
      static_cast<double>(end() - first) / static_cast<double>(first + 1 - std::min(first, first_wanted_));
  if (share_left * std::chrono::duration<double>(now - began_at_) <= kFirstLifelineDelay) return nullptr;
  lifeline_due_ = now + kLifelinePeriod;
  return keep_lifeline(first, now);
}

}  // namespace proxy::fill
