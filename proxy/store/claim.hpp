// One filler's place in a body. Readers close ahead of it wait for it, and other fillers keep out of its way.
// Claims only save work: where two fillers meet, the bytes that came first stay.
#pragma once

#include "proxy/store/body.hpp"

namespace proxy::store {

// How far a filler gets in a given time.
struct Pace {
  static constexpr std::uint64_t kHorizonBytesMin = std::uint64_t{256} * 1024;
  static Pace of(double bytes_per_second, Duration round_trip);

  std::uint64_t horizon = kHorizonBytesMin;      // In the time that a fetch of one's own is worth.
  std::uint64_t chunk = std::uint64_t{4} << 20;  // In a time beside which asking for the next is cheap.
};

class Claim : Pinned {
 public:
  // What a filler finds at its position.
  struct Ahead {
    std::uint64_t held = 0;  // Bytes to skip.
    std::uint64_t free = 0;  // Or else bytes to store.
    bool overtaken = false;  // So much is held, or on its way, that it should stop.
  };

  // It gives way only to fillers whose source is no further than `furthest`.
  explicit Claim(std::shared_ptr<Body> body, Source furthest = Source::Relay, Pace pace = {});
  ~Claim();

  // For a reply that is in hand.
  void take(std::uint64_t first, std::uint64_t reach);
  // For a reader: the gap at `position`. False if it is held or coming after all.
  bool take_gap_at(std::uint64_t position, std::uint64_t end);
  // For a filler that goes on: the first gap here that nobody has claimed. False if there is none.
  bool take_next_gap(std::uint64_t first, std::uint64_t end);
  // Whether that would find one.
  bool has_gap(std::uint64_t first, std::uint64_t end);
  // It will bring no more.
  void release();
  void set_pace(Pace pace);
  // False, with no change, if a filler that did not heed this claim now brings its bytes from as near.
  bool set_source(Source source);

  // A *lifeline* is a reply that is left unread, for when the origin will give no new one.
  // So that this one can become such. False, with no change, if nothing is missing between its reach and
  // `end`.
  bool reach_over_gaps(std::uint64_t end);
  // Makes this one such. False if it is needed now, or has nothing to add.
  bool park();
  // For one that has yet to be asked for. False if another stands in for it.
  bool take_parked(std::uint64_t first, std::uint64_t reach, TimePoint now, Duration stands_in_for);
  // Has the nearest other reply that will come to `position` run to its end. False if there is none.
  bool call_on_others(std::uint64_t position);
  // The same, or else takes these bytes, for a reply that must bring them all.
  bool call_on_others_or_take(std::uint64_t first, std::uint64_t reach);
  // Leaves the rest to a reply in hand that has it all, and releases at once, so that two cannot leave it to
  // each other. False if there is none.
  bool give_way();
  bool is_parked();

  Ahead look_ahead();
  void skip(std::uint64_t count);
  // The segment has grown by `count`. False if another filler's bytes were in the way of some of them.
  bool commit(const Segment& segment, std::uint64_t count);
  // Whether the segment has stopped holding transient memory. A passing body drops it once its readers have
  // had it or, with `leave_laggards`, once one of them waits for more: the others can fetch for themselves.
  bool is_released(std::uint64_t first, bool leave_laggards);

  // Some reader is waiting for these bytes, or will come to them.
  bool is_wanted();
  // A reader has had all that this filler has brought.
  bool starves_a_reader();

  [[nodiscard]] Body& body() const { return *body_; }
  [[nodiscard]] Source source() const { return lease_.source; }
  [[nodiscard]] Pace pace() const { return pace_; }
  // Only its own thread changes these.
  [[nodiscard]] std::uint64_t position() const { return lease_.position; }
  [[nodiscard]] std::uint64_t reach() const { return lease_.reach; }

  bool is_from_member = false;

 private:
  // These need the body's lock.
  void lease_gap(std::uint64_t first, std::uint64_t end);
  bool call_on_nearest(std::uint64_t position, bool in_our_stead = false);
  void move_to(std::uint64_t position);
  std::uint64_t next_unclaimed(std::uint64_t position, std::uint64_t most);
  [[nodiscard]] bool heeds(const Body::Lease& other) const {
    return &other != &lease_ && !other.is_parked && other.source <= furthest_;
  }
  [[nodiscard]] bool is_outdone() const;
  [[nodiscard]] bool has_starved_reader() const;

  std::shared_ptr<Body> body_;
  Body::Lease lease_;
  Source furthest_;
  Pace pace_;
};

using ClaimPtr = std::unique_ptr<Claim>;

}  // namespace proxy::store
