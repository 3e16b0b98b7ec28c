#include "proxy/access/network_set.hpp"

#include <algorithm>
#include <boost/endian/conversion.hpp>

namespace proxy::access {

NetworkSet::Number NetworkSet::prefix_of(const Address& address, unsigned bits) {
  using boost::endian::load_big_u64;
  const Number whole = Number{load_big_u64(address.ip.data())} << 64 | load_big_u64(&address.ip[8]);
  return bits == 0 ? 0 : whole >> (128 - bits);
}

bool NetworkSet::add(Bytes text) {
  const auto network = sdp::Network::parse(text);
  if (!network) return false;
  auto group = std::ranges::find(groups_, network->prefix_bits, &Group::prefix_bits);
  if (group == groups_.end()) group = groups_.insert(group, {network->prefix_bits, {}});
  group->prefixes.insert(prefix_of(network->base, network->prefix_bits));
  return true;
}

bool NetworkSet::contains(const Address& address) const {
  return std::ranges::any_of(groups_, [&address](const Group& group) {
    return group.prefixes.contains(prefix_of(address, group.prefix_bits));
  });
}

}  // namespace proxy::access
