// Runs one lane of a plan, in a job that belongs to no client.
#include "proxy/fill/fill.hpp"
#include "proxy/fill/source.hpp"
#include "proxy/io/errand.hpp"
#include "proxy/relay/stall.hpp"
#include "proxy/store/intake.hpp"
#include "proxy/upkeep/discard.hpp"

namespace proxy::fill {
namespace {

class Filler final : public Errand {
 public:
  Filler(Services& services, FillPtr fill, Lane& lane, upstream::FetchPtr reply_in_hand)
      : Errand(services.loop), services_(services), fill_(std::move(fill)), lane_(lane) {
    intake_.emplace(*this, services_.cache, *lane.claim, context_.config->cache.object_bytes_max);
    if (!reply_in_hand) return;
    reply_in_hand->move_to(*this);
    lane.claim->is_from_member = reply_in_hand->is_relayed();
    source_ = origin_source(std::move(reply_in_hand));
  }
  ~Filler() override {
    cancel();
    source_.reset();
    intake_.reset();
    plan()->remove(lane_);
    fill_->on_state.notify();
  }

  void begin() { launch(services_.jobs, run()); }

 private:
  Fill::Locked plan() { return fill_->plan(services_); }

  Task<Done> run() {
    if (!source_) co_await yield();  // So that no lane ends while its plan is adding others.
    for (bool goes_on = true; goes_on;) {
      const Outcome outcome = co_await take_turn();
      source_.reset();
      intake_->end_reply();
      if (outcome == Outcome::Done) count_stripe();
      const bool was_cut = outcome == Outcome::Broken && !lane_.turn.member;
      goes_on = plan()->on_outcome(lane_, outcome, loop().now());
      if (goes_on && was_cut) ++services_.fills_resumed;
    }
    intake_->close();
    plan()->retire(lane_);
    add_lanes();
    while (!intake_->is_drained()) co_await wait(kNever);
    plan()->release(lane_);
    for (add_lanes(); plan()->awaits_readers(lane_); add_lanes()) co_await wait(kNever);
    co_return Done{};
  }

  Task<Outcome> take_turn() {
    const Turn& turn = lane_.turn;
    store::Claim& claim = *lane_.claim;
    if (turn.is_needless) co_return Outcome::Needless;
    if (!source_) {
      co_await sleep_until(turn.not_before);
      source_ = turn.member ? member_source(services_.peers, *fill_->roster, *turn.member) : origin_source();
      claim.is_from_member = turn.member.has_value();
      Task<Reply> asking = source_->ask(context_, turn, claim);
      if (turn.is_own_stripe) fetch_ahead(context_, claim.body(), claim.position(), {.ahead = turn.ahead});
      const Reply reply = co_await asking;
      if (const auto outcome = take_head(reply)) co_return *outcome;
    }
    for (Waiter called(*this, claim.body().room);; intake_->end_reply()) {
      while (!called.holds([&claim] { return !claim.is_parked(); })) co_await wait(kNever);
      const Outcome outcome = co_await move_bytes(source_->body());
      if (outcome == Outcome::Stalled) {
        const std::optional<Outcome> end = co_await ask_again();
        if (end) co_return *end;
        continue;
      }
      if (outcome != Outcome::Overtaken || !plan()->parks(lane_, loop().now())) co_return outcome;
      add_lanes();
    }
  }

  // Unset if there is a reply to read: a new one, or the one that stalled.
  Task<std::optional<Outcome>> ask_again() {
    if (!plan()->holds_stalled(lane_, loop().now())) co_return Outcome::Broken;
    SourcePtr second = origin_source();
    const Reply reply = co_await second->ask(context_, lane_.turn, *lane_.claim);
    const FillPlan::Stalled stalled = plan()->on_asked_again(lane_, reply);
    if (stalled == FillPlan::Stalled::IsAwaited) co_return std::nullopt;
    if (stalled == FillPlan::Stalled::GivesWay) co_return Outcome::Needless;
    source_ = std::move(second);
    ++services_.fills_resumed;
    co_return take_head(reply);
  }

  std::optional<Outcome> take_head(const Reply& reply) {
    if (reply.verdict == Verdict::OtherVersion) drop_outdated();
    return plan()->on_reply(lane_, reply, loop().now());
  }

  Task<Outcome> move_bytes(BodySource& source) {
    Pump pump(source, *intake_);
    for (Stall stall;;) {
      const Pump::State state = pump.run();
      const bool awaits_source = state == Pump::State::AwaitsSource;
      const bool is_in_time = plan()->on_progress(lane_, awaits_source, loop().now());
      if (plan()->state() != state_seen_) add_lanes();
      // What a member has sent would be copied aside if it had to wait for its turn.
      moves_bulk = !lane_.turn.member && (moves_bulk || state == Pump::State::Yielding);
      if (state == Pump::State::Done) co_return Outcome::Done;
      if (state == Pump::State::SinkFailed) co_return Outcome::Overtaken;
      const TimePoint deadline =
          stall.deadline(loop().now(), source.activity(), awaits_source ? lane_.turn.patience : kEndless);
      if (pump.has_ended() || !source.tend() || !is_in_time)
        co_return source_->has_another_way() ? Outcome::Needless : Outcome::Broken;
      if (expired(deadline)) co_return Outcome::Stalled;
      co_await wait_unless(state == Pump::State::Yielding || (awaits_source && source.has_input()), deadline);
    }
  }

  void add_lanes() {
    while (Lane* lane = plan()->add_lane(loop().now())) fill::run(services_, fill_, lane);
    const FillPlan::State state = plan()->state();
    if (std::exchange(state_seen_, state) != state) fill_->on_state.notify();
  }

  void drop_outdated() {
    store::Body& body = lane_.claim->body();
    services_.cache.remove(body);
    if (!fill_->roster || context_.caller.is_relayed() || fill_->is_outdated.exchange(true)) return;
    services_.cache.mark_unshared(body.key().name);  // The next miss may come before the home has heard.
    upkeep::drop_version_at_home(services_, *fill_->roster, body.key());
  }

  void count_stripe() {
    using cluster::Membership;
    if (!fill_->roster || lane_.turn.is_lifeline || fill_->is_for_owner) return;
    ++services_.peers.membership.stripes_read[lane_.turn.role == store::Source::Relay ? Membership::FromRelay
                                              : !lane_.giver                          ? Membership::FromOrigin
                                              : plan()->is_owners(lane_)              ? Membership::FromOwner
                                                                         : Membership::FromNextInRank];
  }

  bool is_wanted() override {
    const bool is_due = expired(next_tick_);
    if (is_due) next_tick_ = next_multiple(loop().now(), FillPlan::kTick);
    check_at(next_tick_);
    if (is_due) add_lanes();
    return !is_due || plan()->keeps(lane_, loop().now());
  }

  Services& services_;
  FillPtr fill_;
  Lane& lane_;
  const Context context_ = fill_->asker.on(*this, services_);
  std::optional<store::Intake> intake_;
  SourcePtr source_;
  FillPlan::State state_seen_ = FillPlan::State::Starting;
  TimePoint next_tick_ = next_multiple(loop().now(), FillPlan::kTick);
};

}  // namespace

void run(Services& services, const FillPtr& fill, Lane* lane, upstream::FetchPtr reply_in_hand) {
  if (lane == nullptr) return;
  Services& worker = fill->next_worker();
  if (reply_in_hand || &worker == &services)
    return (new Filler(services, fill, *lane, std::move(reply_in_hand)))->begin();
  worker.mailbox.send([&worker, fill, lane] { (new Filler(worker, fill, *lane, nullptr))->begin(); });
}

}  // namespace proxy::fill
