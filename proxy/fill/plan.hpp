// Every decision of one request's download: which range to ask of which source, and when to try again, add a
// connection or give up. It does no I/O, and time is an argument. Plans of one body keep out of each other's
// way by their claims.
//
// A credential may expire part-way, where a client with no proxy would go on reading the reply that it has.
// So a plan keeps a *lifeline*: an unread reply that runs to the end. In a cluster the home keeps one for
// all.
#pragma once

#include <functional>
#include <list>

#include "proxy/cluster/reputation.hpp"
#include "proxy/fill/connection_count.hpp"
#include "proxy/fill/lane.hpp"
#include "proxy/fill/verdict.hpp"

namespace proxy::fill {

struct Terms {
  std::uint64_t end = store::kNoEnd;
  std::size_t connections_max = 1;
  Duration stall_patience{};
  Duration response_patience{};
  TimePoint may_expire_at = kNever;
  store::Source furthest = store::Source::Relay;
  bool must_confirm =
      false;  // A client waits to learn whether this version is still to be had, so one try is all.
  std::uint64_t ahead = 0;  // For a member: its reader will soon want all up to here.
  bool is_of_crowd = false;
  std::uint64_t signed_first = 0;  // As far as these two can be told.
  std::uint64_t signed_end = store::kNoEnd;
  bool range_is_signed = false;
  bool range_may_be_signed = false;
  bool is_for_owner = false;  // A member that is refused a stripe leaves it to the reader's to find out why.
  bool needs_no_reader = false;
};

// For a body that is read in stripes. Members are named by their place in `ids`.
struct Members {
  std::span<const cluster::MemberId> ids;
  std::optional<std::size_t> self;
  Bytes key;
  std::function<bool(std::size_t)> is_up;
  Duration patience{};
  std::uint64_t seed = 0;
  std::span<const std::size_t> group;
};

class FillPlan : Pinned {
 public:
  static constexpr Duration kTick = std::chrono::milliseconds(50);
  enum class Stalled : std::uint8_t { IsReplaced, IsAwaited, GivesWay };
  enum class State : std::uint8_t { Starting, Running, GivenUp };

  FillPlan(std::shared_ptr<store::Body> body, const Terms& terms, std::optional<Members> members,
           Uplink& uplink, TimePoint now);

  [[nodiscard]] State state() const { return state_; }
  [[nodiscard]] store::Body& body() const { return *body_; }

  // Each of these gives a new lane to run, or null.
  Lane* adopt(store::ClaimPtr reply_in_hand, Duration round_trip, TimePoint now);
  // A reader has come to this gap.
  Lane* want(std::uint64_t position, TimePoint now);
  Lane* fetch_from(std::uint64_t first, TimePoint now);
  Lane* keep_lifeline(std::uint64_t first, TimePoint now);
  // At each tick, and whenever a lane retires, until it gives none.
  Lane* add_lane(TimePoint now);

  // A turn, in order. Unset if the reply's body is to be read.
  std::optional<Outcome> on_reply(Lane& lane, const Reply& reply, TimePoint now);
  // False if the source is too slow to wait for.
  bool on_progress(Lane& lane, bool awaits_source, TimePoint now);
  // Whether a reply that has been overtaken is to be kept as a lifeline.
  bool parks(Lane& lane, TimePoint now);
  // Whether a reply that has stalled is to be held while its turn is asked again. If so, what becomes of it.
  bool holds_stalled(Lane& lane, TimePoint now);
  Stalled on_asked_again(Lane& lane, const Reply& reply);
  // False if the lane has no further turn.
  bool on_outcome(Lane& lane, Outcome outcome, TimePoint now);

  // At each tick. False ends the lane, wherever it is.
  bool keeps(Lane& lane, TimePoint now);
  // It gives up its claim, but counts until the disk or the readers have taken what it brought.
  void retire(Lane& lane);
  void release(Lane& lane) { set_state(lane, Lane::Released); }
  // The last lane must then stay, to add others as the readers move on.
  [[nodiscard]] bool awaits_readers(Lane& lane);
  void remove(Lane& lane);

  [[nodiscard]] bool is_owners(const Lane& lane) const;

 private:
  static constexpr int kFruitlessTurnsMax = 4;

  struct Stripes {
    Stripes(Members all, std::uint64_t length);

    Members members;
    std::uint64_t bytes;
    cluster::Placement placement;
    cluster::Relays relays;
    cluster::Schedule schedule;
    cluster::Reputation reputation;
    std::optional<std::size_t> lifeline_holder;
  };

  [[nodiscard]] bool is_striped() const { return stripes_ && body_->has_ranges(); }
  // Until there is a crowd, a signed range comes in one piece from its fetcher.
  [[nodiscard]] bool is_cut_up() const {
    return is_striped() && (!terms_.range_is_signed || terms_.is_of_crowd);
  }
  [[nodiscard]] std::uint64_t end() const {
    return std::min(terms_.end, body_->length().value_or(store::kNoEnd));
  }
  [[nodiscard]] bool may_add_lanes() const {
    return state_ == State::Running && !relies_on_others_ && (!terms_.range_is_signed || is_cut_up()) &&
           !terms_.is_for_owner && body_->has_ranges();
  }
  [[nodiscard]] std::uint64_t stripe_at(std::uint64_t position) const;
  [[nodiscard]] std::uint64_t end_of(std::uint64_t stripe) const;
  [[nodiscard]] std::size_t count(Lane::State state) const {
    return std::ranges::count(lanes_, state, &Lane::state);
  }
  [[nodiscard]] std::uint64_t least_position(Lane::State state) const;
  [[nodiscard]] store::ClaimPtr new_claim() const;
  Lane& add(store::ClaimPtr claim, TimePoint now);
  void set_state(Lane& lane, Lane::State state);
  void note_beginning();
  // Chooses the source for the bytes that it has claimed.
  Lane* aim(Lane& lane, TimePoint now);
  void measure(Lane& lane, TimePoint now);
  bool goes_on_at_origin(Lane& lane, Outcome outcome, TimePoint now);
  Lane* add_connection(TimePoint now);

  // In plan_stalls.cpp.
  [[nodiscard]] Duration patience_with_origin(const Lane& lane) const;

  // In plan_stripes.cpp.
  void choose_member(Lane& lane);
  std::optional<std::size_t> best_in_rank(std::uint64_t stripe, bool forgives);
  std::optional<std::size_t> choose_relay(const Lane& lane);
  void ask_earlier_owner(Lane& lane);
  void on_member_outcome(Lane& lane, Outcome outcome, TimePoint now);
  [[nodiscard]] std::uint64_t stripes_wanted();
  Lane* add_stripe(TimePoint now);
  Lane* add_shared_lifeline(TimePoint now);
  void presume_lifeline_at_home();

  std::shared_ptr<store::Body> body_;
  Terms terms_;
  Uplink& uplink_;
  ConnectionCount connections_;
  std::optional<Stripes> stripes_;
  std::list<Lane> lanes_;
  State state_ = State::Starting;
  TimePoint began_at_;
  TimePoint lifeline_due_;
  Duration round_trip_{};
  store::Pace pace_;
  std::uint64_t first_wanted_ = store::kNoEnd;
  std::uint64_t last_wanted_ = store::kNoEnd;
  int wants_there_ = 0;
  bool is_refused_ = false;        // By the origin, after it had accepted the request.
  bool relies_on_others_ = false;  // On a reply that this member has in hand.
};

inline constexpr Duration kLifelinePeriod = std::chrono::seconds(10);
// A download that is over by then has no need of one.
inline constexpr Duration kFirstLifelineDelay = std::chrono::seconds(1);

}  // namespace proxy::fill
