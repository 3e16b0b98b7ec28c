#include "proxy/cluster/placement.hpp"

#include <xxhash.h>

#include <boost/endian/arithmetic.hpp>

namespace proxy::cluster {

MemberId id_of(const Address& member) {
  return XXH3_64bits_withSeed(member.ip.data(), member.ip.size(), member.port);
}

Placement::Placement(std::span<const MemberId> members, Bytes key)
    : members_(members), object_(XXH3_64bits(key.data(), key.size())) {}

std::uint64_t Placement::score(std::size_t member, std::uint64_t stripe) const {
  const std::array<boost::endian::little_uint64_t, 3> words{members_[member], object_, stripe};
  return XXH3_64bits(words.data(), sizeof words);
}

bool Placement::owns(std::size_t member, std::uint64_t stripe) const {
  const std::uint64_t own = score(member, stripe);
  for (std::size_t other = 0; other < members_.size(); ++other) {
    if (score(other, stripe) > own) return false;
  }
  return true;
}

}  // namespace proxy::cluster
