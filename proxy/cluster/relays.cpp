#include "proxy/cluster/relays.hpp"

#include <algorithm>

#include "proxy/upstream/rendezvous.hpp"

namespace proxy::cluster {

std::vector<std::size_t> group_of(std::size_t member, std::span<const unsigned> racks) {
  // Each further group brings the file into its rack once more.
  const std::size_t size_max = racks[member] != 0 ? 64 : 32;
  std::vector<std::size_t> rack;
  for (std::size_t other = 0; other < racks.size(); ++other) {
    if (racks[other] == racks[member]) rack.push_back(other);
  }
  const std::size_t groups = (rack.size() + size_max - 1) / size_max;
  const std::size_t own = (std::ranges::find(rack, member) - rack.begin()) * groups / rack.size();
  std::vector<std::size_t> group;
  for (std::size_t place = 0; place < rack.size(); ++place) {
    if (place * groups / rack.size() == own) group.push_back(rack[place]);
  }
  return group;
}

Relays::Relays(std::span<const std::size_t> group, Bytes key)
    : group_(group), first_(upstream::rendezvous_id(key) >> 32) {}

std::size_t Relays::choice(std::uint64_t stripe, std::size_t rank) const {
  const std::uint64_t card = first_ + stripe;
  const std::size_t size = group_.size();
  const std::uint64_t step = rank == 0 ? 0 : 1 + (((card / size) + rank) % (size - 1));
  return group_[(card + step) % size];
}

}  // namespace proxy::cluster
