// The part of FillPlan that deals with an origin that falls silent. Once a credential has expired, the reply
// in hand is the last, and a client with no proxy would wait for it. So it is not dropped until another is to
// be had.
#include "proxy/fill/plan.hpp"

namespace proxy::fill {

// It grows with each try, so that an origin that is merely slow gets its time in the end.
Duration FillPlan::patience_with_origin(const Lane& lane) const {
  const bool can_resume_cheaply = body_->has_ranges() && lane.fruitless + 1 < kFruitlessTurnsMax;
  return can_resume_cheaply
             ? std::min(terms_.stall_patience * (1 << lane.fruitless), terms_.response_patience)
             : terms_.response_patience;
}

bool FillPlan::holds_stalled(Lane& lane, TimePoint now) {
  Turn& turn = lane.turn;
  // The home's lifeline covers it.
  const bool is_stripe = (stripes_ || terms_.is_for_owner) && !turn.is_lifeline && !turn.as_it_is;
  if (is_stripe || now < terms_.may_expire_at || turn.patience >= terms_.response_patience ||
      !body_->is_resumable())
    return false;
  measure(lane, now);
  lane.fruitless = lane.claim->position() > lane.from ? 0 : lane.fruitless + 1;
  lane.from = std::max(lane.from, lane.claim->position());
  lane.asked_at = now;
  turn.patience = patience_with_origin(lane);
  return true;
}

FillPlan::Stalled FillPlan::on_asked_again(Lane& lane, const Reply& reply) {
  Turn& turn = lane.turn;
  if (reply.verdict == Verdict::TryLater) {
    turn.patience = std::max(turn.patience, reply.pause);
    return Stalled::IsAwaited;
  }
  if (reply.verdict != Verdict::Forbidden && reply.verdict != Verdict::Refused) return Stalled::IsReplaced;
  if (lane.claim->give_way()) {
    is_refused_ = relies_on_others_ = true;
    return Stalled::GivesWay;
  }
  const bool may_be_signed = reply.verdict == Verdict::Forbidden && terms_.range_may_be_signed && !stripes_;
  if (may_be_signed && !std::exchange(terms_.range_is_signed, true)) {
    turn.as_it_is = true;
  } else {
    turn.patience = terms_.response_patience;
  }
  return Stalled::IsAwaited;
}

}  // namespace proxy::fill
