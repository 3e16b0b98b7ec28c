// If every reader went to a stripe's owner, the unluckiest owner would set the pace. So members form groups,
// and each group deals the stripes round: the member that is dealt one fetches it, and *relays* it to its
// neighbours. No I/O.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "proxy/common.hpp"

namespace proxy::cluster {

// `racks` has a number for each member, which is 0 where the config names none.
std::vector<std::size_t> group_of(std::size_t member, std::span<const unsigned> racks);

class Relays {
 public:
  Relays(std::span<const std::size_t> group, Bytes key);

  [[nodiscard]] std::size_t count() const { return group_.size(); }
  [[nodiscard]] std::size_t relay(std::uint64_t stripe) const { return choice(stripe, 0); }

  // The first for which `is_usable` holds. Each of a lost relay's stripes falls to a different neighbour.
  template <class Predicate>
  [[nodiscard]] std::optional<std::size_t> best(std::uint64_t stripe, Predicate is_usable) const {
    for (std::size_t rank = 0; rank < group_.size(); ++rank) {
      if (is_usable(choice(stripe, rank))) return choice(stripe, rank);
    }
    return std::nullopt;
  }

 private:
  [[nodiscard]] std::size_t choice(std::uint64_t stripe, std::size_t rank) const;

  std::span<const std::size_t> group_;
  std::uint64_t first_;
};

}  // namespace proxy::cluster
