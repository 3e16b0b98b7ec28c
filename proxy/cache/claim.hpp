// One filler's place in a body. Readers close ahead of it wait for it, and other fillers keep out of its way.
// Claims only save work: where two fillers meet, the bytes that came first stay.
#pragma once

#include "proxy/cache/body.hpp"

namespace proxy::cache {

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

  explicit Claim(std::shared_ptr<Body> body, Pace pace = {});
  ~Claim();

  // For a reply that is in hand.
  void take(std::uint64_t first, std::uint64_t reach);
  // For a reader: the gap at `position`. False if it is held or coming after all.
  bool take_gap_at(std::uint64_t position, std::uint64_t end);
  // For a filler that goes on: the first gap here that nobody has claimed. False if there is none.
  bool take_next_gap(std::uint64_t first, std::uint64_t end);
  void set_pace(Pace pace);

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
  // Another filler's reply will bring `position`.
  bool has_rival_for(std::uint64_t position);

  [[nodiscard]] Body& body() const { return *body_; }
  [[nodiscard]] Pace pace() const { return pace_; }
  // Only its own thread changes these.
  [[nodiscard]] std::uint64_t position() const { return lease_.position; }
  [[nodiscard]] std::uint64_t reach() const { return lease_.reach; }

 private:
  // These need the body's lock.
  void lease_gap(std::uint64_t first, std::uint64_t end);
  void move_to(std::uint64_t position);
  std::uint64_t next_unclaimed(std::uint64_t position, std::uint64_t most);
  [[nodiscard]] bool has_starved_reader() const;

  std::shared_ptr<Body> body_;
  Body::Lease lease_;
  Pace pace_;
};

using ClaimPtr = std::unique_ptr<Claim>;

}  // namespace proxy::cache
