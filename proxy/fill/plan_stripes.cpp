// The part of FillPlan that reads from other members: it keeps several owners sending, a bounded way ahead of
// the readers. Each stripe has a lane, which asks a relay if there is a crowd, else its owner, then the next
// in rank, then the origin.
#include "proxy/fill/plan.hpp"

namespace proxy::fill {
namespace {
using cluster::Schedule;
using store::Source;
constexpr int kMembersTriedMax = 3;
constexpr int kRelaysTriedMax = 2;
}  // namespace

FillPlan::Stripes::Stripes(Members all, std::uint64_t length)
    : members(std::move(all)),
      bytes(cluster::stripe_bytes(length)),
      placement(members.ids, members.key),
      relays(members.group, members.key),
      schedule(placement, 0, members.seed),
      reputation(members.patience) {}

std::uint64_t FillPlan::stripe_at(std::uint64_t position) const {
  return is_cut_up() ? position / stripes_->bytes : 0;
}

std::uint64_t FillPlan::end_of(std::uint64_t stripe) const {
  return is_cut_up() ? std::min(end(), (stripe + 1) * stripes_->bytes) : end();
}

bool FillPlan::is_owners(const Lane& lane) const {
  const std::uint64_t stripe = is_cut_up() ? lane.stripe : terms_.signed_first / stripes_->bytes;
  return lane.giver && stripes_->placement.owns(*lane.giver, stripe);
}

std::optional<std::size_t> FillPlan::best_in_rank(std::uint64_t stripe, bool forgives) {
  return stripes_->placement.best(stripe, [this, forgives](std::size_t member) {
    return (forgives || !stripes_->reputation.is_avoided(member)) && stripes_->members.is_up(member);
  });
}

// Unset if the owner is to be asked.
std::optional<std::size_t> FillPlan::choose_relay(const Lane& lane) {
  const Members& members = stripes_->members;
  if (!terms_.is_of_crowd || terms_.furthest < Source::Relay || is_refused_ || lane.turn.is_lifeline ||
      lane.relays_failed >= kRelaysTriedMax)
    return std::nullopt;
  const auto relay = stripes_->relays.best(lane.stripe, [&](std::size_t member) {
    return !stripes_->reputation.is_avoided(member) && members.is_up(member);
  });
  return relay == members.self && !body_->is_passing() ? std::nullopt : relay;
}

void FillPlan::choose_member(Lane& lane) {
  Turn& turn = lane.turn;
  const std::optional<std::size_t> self = stripes_->members.self;
  const bool forgives = is_refused_ || turn.is_lifeline;
  // What this member is to give the others must be kept, which a passing body will not do. So it asks itself.
  const auto is_here = [&](std::optional<std::size_t> member) {
    return !member || (member == self && (terms_.is_for_owner || !body_->is_passing()));
  };
  const auto ask = [&](std::optional<std::size_t> member, Source role) {
    lane.giver = member;
    if (is_here(member)) return;
    turn.member = member;
    turn.role = role;
  };
  turn.is_of_crowd = terms_.is_of_crowd;
  turn.may_be_referred =
      !terms_.is_of_crowd && !terms_.is_for_owner && !forgives && stripes_->relays.count() > 2;
  if (is_cut_up())
    turn.ahead =
        terms_.is_for_owner ? terms_.ahead : std::min(end(), stripes_->schedule.end() * stripes_->bytes);

  // Once the credential is refused, an owner has only what it holds already, and the rest is in the lifeline.
  if (is_refused_ && lane.members_failed > 0)
    return ask(std::exchange(lane.has_asked_lifeline, true) ? std::nullopt : stripes_->lifeline_holder,
               Source::Owner);
  if (lane.members_failed >= kMembersTriedMax) return;
  const auto fetcher = turn.as_it_is && terms_.furthest >= Source::Fetcher
                           ? best_in_rank(terms_.signed_first / stripes_->bytes, forgives)
                           : std::nullopt;
  const auto owner =
      is_cut_up() && terms_.furthest >= Source::Owner ? best_in_rank(lane.stripe, forgives) : std::nullopt;
  if (!is_here(owner) && !(turn.as_it_is && is_here(fetcher))) {
    const auto relay = choose_relay(lane);
    return relay ? ask(relay, Source::Relay) : ask(owner, Source::Owner);
  }
  if (turn.as_it_is) return ask(fetcher, Source::Fetcher);
  lane.giver = owner;
  turn.is_own_stripe = owner && !terms_.is_for_owner && !terms_.is_of_crowd && !turn.is_lifeline;
  if (!turn.is_lifeline && !is_refused_) ask_earlier_owner(lane);
}

// A new member's stripes were the next in rank's until it came.
void FillPlan::ask_earlier_owner(Lane& lane) {
  if (body_->is_new_to_cluster || std::exchange(lane.has_asked_holder, true)) return;
  lane.turn.member = stripes_->placement.best(lane.stripe, [this](std::size_t member) {
    return member != stripes_->members.self && !stripes_->reputation.is_avoided(member) &&
           stripes_->members.is_up(member);
  });
  lane.turn.may_be_referred = false;
}

void FillPlan::on_member_outcome(Lane& lane, Outcome outcome, TimePoint now) {
  const Turn& turn = lane.turn;
  if (outcome == Outcome::Done && lane.giver)
    stripes_->reputation.on_stripe(*lane.giver, now - lane.asked_at);
  if (!turn.member || outcome == Outcome::Done || outcome == Outcome::Overtaken ||
      outcome == Outcome::Needless)
    return;
  if (outcome == Outcome::Referred) {
    terms_.is_of_crowd = true;
    lane.stripe = stripe_at(lane.claim->position());
    stripes_->schedule.skip_to(lane.stripe + 1);
    stripes_->schedule.use(stripes_->relays);
    stripes_->schedule.extend(stripes_wanted());
    stripes_->reputation.expect_even_loads();
  } else if (turn.role == Source::Origin) {
    body_->is_new_to_cluster = true;
  } else {
    stripes_->reputation.avoid(*turn.member);
    ++(turn.role == Source::Relay ? lane.relays_failed : lane.members_failed);
  }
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
  if (count(Lane::Running) + count(Lane::Retired) >= schedule.lanes() ||
      body_->filler_count(terms_.is_of_crowd ? Source::Relay : Source::Owner) >= schedule.lanes())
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
  if (now < lifeline_due_ || is_refused_ || terms_.range_is_signed) return nullptr;
  const std::uint64_t first =
      std::min({least_position(Lane::Running), stripes_->schedule.end() * stripes_->bytes, end()});
  const double share_left =
      static_cast<double>(end() - first) / static_cast<double>(first + 1 - std::min(first, first_wanted_));
  if (share_left * std::chrono::duration<double>(now - began_at_) <= kFirstLifelineDelay) return nullptr;
  lifeline_due_ = now + kLifelinePeriod;
  // An earlier stripe may be waiting for its turn, or on its way in another plan's lane, and fail there.
  return keep_lifeline(body_->first_awaited(first_wanted_, first), now);
}

// A download that has yet to hear of one can use what the home keeps for other readers.
void FillPlan::presume_lifeline_at_home() {
  if (!is_cut_up() || terms_.is_for_owner || stripes_->lifeline_holder) return;
  const auto home = best_in_rank(0, true);
  if (home != stripes_->members.self) stripes_->lifeline_holder = home;
}

}  // namespace proxy::fill
