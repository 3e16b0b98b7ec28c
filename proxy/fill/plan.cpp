#include "proxy/fill/plan.hpp"

namespace proxy::fill {
namespace {

constexpr int kWantsAtOnePlaceMax = 3;
constexpr Duration kFirstRetryPause = Milliseconds(200);
// A client that reads a file in ranges is away for a moment between them.
constexpr Duration kUnwantedGrace = std::chrono::seconds(1);
// So that the last one is still there when the next is refused.
constexpr Duration kLifelineLife = 5 * kLifelinePeriod / 2;
// A stripe is asked for whole, and a reader anywhere in it does better to wait than to ask again.
constexpr store::Pace kStripePace{std::uint64_t{1} << 30, std::uint64_t{1} << 30};

}  // namespace

FillPlan::FillPlan(std::shared_ptr<store::Body> body, const Terms& terms, std::optional<Members> members,
                   Uplink& uplink, TimePoint now)
    : body_(std::move(body)),
      terms_(terms),
      uplink_(uplink),
      connections_(now, terms.connections_max, uplink),
      began_at_(now),
      lifeline_due_(std::max(now + (members ? kFirstLifelineDelay : Duration{}), terms.may_expire_at)) {
  if (members) stripes_.emplace(std::move(*members), body_->length().value_or(0));
}

store::ClaimPtr FillPlan::new_claim() const {
  auto claim = std::make_unique<store::Claim>(body_, terms_.furthest, is_striped() ? kStripePace : pace_);
  if (is_striped()) claim->set_source(store::Source::Relay);  // Until it is aimed.
  return claim;
}

Lane& FillPlan::add(store::ClaimPtr claim, TimePoint now) {
  Lane& lane = lanes_.emplace_back(Lane{.claim = std::move(claim), .state = Lane::Retired, .wanted_at = now});
  set_state(lane, Lane::Running);
  lane.from = lane.measured_position = lane.claim->position();
  lane.measured_at = now;
  lane.stripe = stripe_at(lane.from);
  return lane;
}

void FillPlan::set_state(Lane& lane, Lane::State state) {
  if (!stripes_ && lane.state == Lane::Running) --uplink_.connections;
  if (!stripes_ && state == Lane::Running) ++uplink_.connections;
  lane.state = state;
}

std::uint64_t FillPlan::least_position(Lane::State state) const {
  std::uint64_t least = store::kNoEnd;
  for (const Lane& lane : lanes_) {
    if (lane.state == state) least = std::min(least, lane.measured_position);
  }
  return least;
}

void FillPlan::note_beginning() {
  if (state_ == State::Starting) state_ = State::Running;
}

Lane* FillPlan::adopt(store::ClaimPtr reply_in_hand, Duration round_trip, TimePoint now) {
  round_trip_ = round_trip;
  note_beginning();
  return aim(add(std::move(reply_in_hand), now), now);
}

Lane* FillPlan::want(std::uint64_t position, TimePoint now) {
  if (state_ == State::GivenUp) return nullptr;
  store::ClaimPtr claim = new_claim();
  const bool is_ours_to_bring = !(relies_on_others_ && claim->call_on_others(position)) &&
                                claim->take_gap_at(position, end_of(stripe_at(position)));
  if (!is_ours_to_bring) {
    if (lanes_.empty()) note_beginning();
    return nullptr;
  }
  wants_there_ = std::exchange(last_wanted_, position) == position ? wants_there_ + 1 : 1;
  if (wants_there_ > kWantsAtOnePlaceMax) {
    state_ = State::GivenUp;
    return nullptr;
  }
  first_wanted_ = std::min(first_wanted_, position);
  if (is_cut_up() && !terms_.is_for_owner) {
    stripes_->schedule.skip_to(stripe_at(position) + 1);
    stripes_->schedule.extend(stripes_wanted());
  }
  return aim(add(std::move(claim), now), now);
}

Lane* FillPlan::fetch_from(std::uint64_t first, TimePoint now) {
  store::ClaimPtr claim = new_claim();
  return claim->take_next_gap(first, end_of(stripe_at(first))) ? aim(add(std::move(claim), now), now)
                                                               : nullptr;
}

Lane* FillPlan::keep_lifeline(std::uint64_t first, TimePoint now) {
  store::ClaimPtr claim = new_claim();
  if (!claim->take_parked(first, end(), now, kLifelinePeriod / 2)) return nullptr;
  Lane& lane = add(std::move(claim), now);
  set_state(lane, Lane::Parked);
  lane.turn.is_lifeline = true;
  lane.stripe = 0;  // Whose owner is the home.
  lane.parked_until = now + kLifelineLife;
  return aim(lane, now);
}

Lane* FillPlan::add_lane(TimePoint now) {
  if (!may_add_lanes()) return nullptr;
  if (!stripes_) return add_connection(now);
  Lane* lifeline = add_shared_lifeline(now);
  return lifeline != nullptr ? lifeline : add_stripe(now);
}

Lane* FillPlan::add_connection(TimePoint now) {
  const std::uint64_t first = std::min(least_position(Lane::Running), least_position(Lane::Parked));
  if (first >= end() || body_->is_passing()) return nullptr;
  connections_.update(now, round_trip_, end() - std::min(end(), least_position(Lane::Running)));
  if (count(Lane::Running) >= connections_.wanted()) return nullptr;
  store::ClaimPtr claim = new_claim();
  const bool is_of_use = claim->take_next_gap(first, end()) && (terms_.needs_no_reader || claim->is_wanted());
  return is_of_use ? aim(add(std::move(claim), now), now) : nullptr;
}

Lane* FillPlan::aim(Lane& lane, TimePoint now) {
  store::Claim& claim = *lane.claim;
  Turn& turn = lane.turn;
  turn = {.as_it_is = terms_.range_is_signed, .is_lifeline = turn.is_lifeline};
  lane.giver.reset();
  if (is_striped()) choose_member(lane);
  turn.not_before =
      now + std::max(lane.fruitless * lane.fruitless * kFirstRetryPause, std::exchange(lane.asked_pause, {}));
  lane.asked_at = turn.not_before;
  turn.patience = turn.member ? Duration::max() : patience_with_origin(lane);
  if (stripes_ && turn.as_it_is && !turn.member)
    turn.is_needless = claim.call_on_others_or_take(terms_.signed_first,
                                                    std::min(terms_.signed_end, body_->length().value_or(0)));
  relies_on_others_ |= turn.is_needless;
  // Since the gap was taken, another worker may have begun it as a member's duty.
  turn.is_needless = turn.is_needless || !claim.set_source(turn.role);

  // Alone, an ordinary turn is the next lifeline.
  const auto is_one = [&](const Lane& other) {
    return other.state == Lane::Running && other.from <= lane.from && other.reaches_end;
  };
  lane.reaches_end = claim.reach() >= end();
  if (!stripes_ && !terms_.is_for_owner && now >= lifeline_due_ && std::ranges::none_of(lanes_, is_one))
    lane.reaches_end = claim.reach_over_gaps(end());
  return &lane;
}

std::optional<Outcome> FillPlan::on_reply(Lane& lane, const Reply& reply, TimePoint now) {
  store::Claim& claim = *lane.claim;
  lane.asked_pause = reply.pause;
  if (reply.verdict == Verdict::TryLater) return Outcome::Broken;
  if (reply.verdict == Verdict::Referred) return Outcome::Referred;
  if (reply.verdict == Verdict::Forbidden) return Outcome::Forbidden;
  if (reply.verdict == Verdict::OtherVersion) body_->spoil();
  if (reply.verdict == Verdict::OtherVersion || reply.verdict == Verdict::Refused) return Outcome::Refused;
  lane.measured_at = now;
  if (lane.turn.member) {
    if (!lane.turn.is_lifeline) return std::nullopt;
    stripes_->lifeline_holder = lane.turn.member;
    return Outcome::Done;
  }
  const rfc9111::Part& part = reply.part;
  if (part.length.value_or(store::kNoEnd) < body_->held_bytes()) return Outcome::Refused;
  if (part.length) body_->set_length(*part.length);
  if (reply.verdict == Verdict::IgnoresRanges) body_->note_ranges_ignored();
  if (reply.verdict == Verdict::IgnoresRanges && terms_.is_for_owner) return Outcome::Refused;
  note_beginning();
  round_trip_ = now - lane.asked_at;
  // It starts further back than was asked, so another that is under way would come sooner.
  if (part.first < claim.position() && claim.call_on_others(claim.position())) {
    relies_on_others_ = true;
    return Outcome::Needless;
  }
  claim.take(part.first, part.end.value_or(body_->length().value_or(store::kNoEnd)));
  lane.measured_position = part.first;
  lane.reaches_end = claim.reach() >= end();
  return std::nullopt;
}

void FillPlan::measure(Lane& lane, TimePoint now) {
  const std::chrono::duration<double> time = now - std::exchange(lane.measured_at, now);
  const std::uint64_t position = lane.claim->position();
  const std::uint64_t bytes = position - std::min(position, std::exchange(lane.measured_position, position));
  if (lane.turn.member) return;
  uplink_.bytes += bytes;
  connections_.on_bytes(bytes);
  if (is_striped() || time < Milliseconds(1)) return;
  const double weight = lane.rate == 0 ? 1 : std::min(1.0, time / Milliseconds(500));
  lane.rate += weight * ((static_cast<double>(bytes) / time.count()) - lane.rate);
  pace_ = store::Pace::of(lane.rate, round_trip_);
  lane.claim->set_pace(pace_);
}

bool FillPlan::on_progress(Lane& lane, bool awaits_source, TimePoint now) {
  if (lane.state == Lane::Parked) set_state(lane, Lane::Running);
  if (lane.claim->position() > lane.from) note_beginning();
  const Duration waited = now - lane.measured_at;
  if (waited >= kTick / 2) measure(lane, now);
  if (!lane.turn.member || is_refused_) return true;
  if (waited >= kTick / 2 && awaits_source && lane.claim->starves_a_reader())
    stripes_->reputation.on_wait(*lane.turn.member, now - lane.asked_at, std::min(waited, 4 * kTick));
  return !stripes_->reputation.is_avoided(*lane.turn.member);
}

bool FillPlan::parks(Lane& lane, TimePoint now) {
  if (now < terms_.may_expire_at || stripes_ || terms_.is_for_owner || !lane.reaches_end ||
      !lane.claim->park())
    return false;
  measure(lane, now);
  for (Lane& older : lanes_) older.parked_until = now;
  lane.parked_until = now + kLifelineLife;
  set_state(lane, Lane::Parked);
  lifeline_due_ = now + (connections_.wanted() == 1 ? Duration{} : kLifelinePeriod);
  return true;
}

bool FillPlan::on_outcome(Lane& lane, Outcome outcome, TimePoint now) {
  store::Claim& claim = *lane.claim;
  measure(lane, now);
  if (lane.turn.is_lifeline) {
    if (!lane.turn.member && (outcome == Outcome::Refused || outcome == Outcome::Forbidden))
      claim.call_on_others(claim.position());  // The last one must be read before the origin tires of it.
    return false;
  }
  if (lane.giver || lane.turn.member) on_member_outcome(lane, outcome, now);
  if (!lane.turn.member && !goes_on_at_origin(lane, outcome, now)) return false;
  lane.from = std::max(lane.from, claim.position());
  lane.stripe = std::min(lane.stripe, stripe_at(lane.from));
  if (!body_->is_resumable() || body_->is_whole() || !claim.take_next_gap(lane.from, end_of(lane.stripe)))
    return false;
  lane.from = lane.measured_position = claim.position();
  aim(lane, now);
  return true;
}

bool FillPlan::goes_on_at_origin(Lane& lane, Outcome outcome, TimePoint now) {
  if (outcome == Outcome::Needless) return false;
  const bool is_fruitful = lane.claim->position() > lane.from || outcome == Outcome::Overtaken;
  lane.fruitless = is_fruitful ? 0 : lane.fruitless + 1;
  if (is_fruitful) return stripes_ || count(Lane::Running) <= connections_.wanted();

  const bool is_unconfirmed = terms_.must_confirm && state_ == State::Starting;
  const bool is_denied = outcome == Outcome::Refused || outcome == Outcome::Forbidden;
  const bool is_hopeless = is_denied || lane.fruitless >= kFruitlessTurnsMax || is_unconfirmed;
  if (is_hopeless && !is_unconfirmed && body_->is_resumable()) {
    relies_on_others_ = lane.claim->call_on_others(lane.claim->position());
    if (is_denied) presume_lifeline_at_home();
    const bool home_has_one = stripes_ && stripes_->lifeline_holder && !lane.has_asked_lifeline;
    is_refused_ |= relies_on_others_ || home_has_one;
    if (relies_on_others_) return false;
    if (home_has_one) {
      lane.fruitless = 0;
      ++lane.members_failed;
      return true;
    }
  }
  const bool is_extra = !stripes_ && count(Lane::Running) > 1 && !lane.claim->starves_a_reader();
  if (outcome == Outcome::Forbidden && terms_.range_may_be_signed &&
      !std::exchange(terms_.range_is_signed, true)) {
    // What was refused so far was another request than the client's own, which starts afresh.
    is_refused_ = false;
    lane.fruitless = lane.members_failed = 0;
    return !is_extra;
  }
  if (is_extra) connections_.on_refusal(now);
  if (is_hopeless && !is_extra) state_ = State::GivenUp;
  return !is_hopeless && !is_extra;
}

bool FillPlan::keeps(Lane& lane, TimePoint now) {
  if (lane.state >= Lane::Retired) return true;
  if (lane.state == Lane::Parked && lane.claim->is_parked() &&
      (now >= lane.parked_until || body_->is_whole()))
    return false;
  if (lane.claim->is_wanted() || (terms_.needs_no_reader && !body_->is_passing())) lane.wanted_at = now;
  return now - lane.wanted_at < (lane.turn.is_lifeline ? kLifelineLife : kUnwantedGrace);
}

void FillPlan::retire(Lane& lane) {
  set_state(lane, Lane::Retired);
  lane.claim->release();
  if (lane.scheduled) stripes_->schedule.finish(*lane.scheduled);
  lane.scheduled.reset();
  note_beginning();
}

void FillPlan::remove(Lane& lane) {
  retire(lane);
  lanes_.remove_if([&lane](const Lane& other) { return &other == &lane; });
}

}  // namespace proxy::fill
