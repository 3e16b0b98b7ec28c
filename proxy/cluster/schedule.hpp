// The order in which a reader asks for stripes. It does no I/O, so the simulation runs it too.
//
// The whole cluster reads from byte 0 at once. Taking stripes strictly in turn would leave the owners of the
// next few sending to everyone while the rest sat idle.
#pragma once

#include <deque>
#include <random>
#include <vector>

#include "proxy/cluster/placement.hpp"
#include "proxy/cluster/relays.hpp"

namespace proxy::cluster {

class Schedule {
 public:
  static constexpr std::size_t kLanes = 32;
  // Relays fetch ahead, and what has come to them cannot go on until it is asked for.
  static constexpr std::size_t kLanesAtRelays = 48;
  // An owner asked for one stripe starts on this many more of its own.
  static constexpr std::size_t kPrefetchedStripes = 2;

  struct Turn {
    std::uint64_t stripe = 0;
    std::size_t owner = 0;  // Or relay.
    bool scattered = false;
  };

  // Readers must differ in `seed`.
  Schedule(const Placement& placement, std::uint64_t first_stripe, std::uint64_t seed);

  // Requests that one reader has under way.
  [[nodiscard]] std::size_t lanes() const { return relays_ != nullptr ? kLanesAtRelays : kLanes; }
  // How many stripes to read ahead of a client, where they can be stored.
  [[nodiscard]] std::uint64_t window() const { return std::max<std::uint64_t>(256, 4 * busy_.size()); }
  // The stripes below `end` may be asked for.
  void extend(std::uint64_t end);
  // Those that have yet to be listed are not wanted, up to this one.
  void skip_to(std::uint64_t stripe) { end_ = std::max(end_, stripe); }
  [[nodiscard]] std::uint64_t end() const { return end_; }
  [[nodiscard]] bool is_empty() const { return waiting_.empty(); }

  // From now on, turns are taken at relays, of which there are few enough to ask in order.
  void use(const Relays& relays);

  // Unset if every owner that has a stripe left is being asked enough already.
  std::optional<Turn> next();
  void finish(const Turn& turn);

 private:
  const Placement& placement_;
  const Relays* relays_ = nullptr;
  std::deque<Turn> waiting_;
  std::vector<std::uint8_t> busy_;  // Turns under way at each owner.
  std::size_t in_order_ = 0;        // Turns under way that were not scattered.
  std::uint64_t end_;
  std::minstd_rand random_;
};

}  // namespace proxy::cluster
