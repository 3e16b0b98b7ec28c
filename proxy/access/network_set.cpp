#include "proxy/access/network_set.hpp"

#include <algorithm>
#include <bit>
#include <boost/endian/conversion.hpp>

#include "proxy/http/text.hpp"

namespace proxy::access {
namespace {

constexpr unsigned kAddressBits = 128;
constexpr unsigned kIpv4Bits = 32;

// Of the IPv6 form, from "24" or "255.255.255.0".
std::optional<unsigned> prefix_bits_of(Bytes mask, bool is_v4) {
  const unsigned width = is_v4 ? kIpv4Bits : kAddressBits;
  if (const auto bits = sdp::parse_decimal(mask, width)) return kAddressBits - width + *bits;
  const auto dotted = Address::parse_ip(mask);
  if (!is_v4 || !dotted || !dotted->is_v4()) return std::nullopt;
  const std::uint32_t host_part = ~boost::endian::load_big_u32(&dotted->ip[12]);
  if ((host_part & (host_part + 1)) != 0) return std::nullopt;
  return kAddressBits - std::popcount(host_part);
}

}  // namespace

NetworkSet::Number NetworkSet::prefix_of(const Address& address, unsigned bits) {
  using boost::endian::load_big_u64;
  const Number whole = Number{load_big_u64(address.ip.data())} << 64 | load_big_u64(&address.ip[8]);
  return bits == 0 ? 0 : whole >> (128 - bits);
}

bool NetworkSet::add(Bytes text) {
  const auto slash = text.find('/');
  const Bytes range = text.substr(0, slash);
  // After a % comes an interface's name, which may have a dash of its own.
  const auto dash = range.substr(0, range.find('%')).find('-');
  const auto first = Address::parse_ip(range.substr(0, dash));
  const auto last = dash == Bytes::npos ? first : Address::parse_ip(range.substr(dash + 1));
  if (!first || !last || first->is_v4() != last->is_v4() || first->ip > last->ip) return false;
  const auto bits = slash == Bytes::npos
                        ? kAddressBits
                        : prefix_bits_of(text.substr(slash + 1), range.find(':') == Bytes::npos);
  if (!bits) return false;
  // A range is at most two blocks of each size: those at its ends that have no sibling within it.
  Number low = prefix_of(*first, *bits);
  Number high = prefix_of(*last, *bits);
  unsigned size = *bits;
  for (; low < high; low >>= 1, high >>= 1, --size) {
    if (low % 2 == 1) add_prefix(low++, size);
    if (high % 2 == 0) add_prefix(high--, size);
    if (low > high) return true;
  }
  add_prefix(low, size);
  return true;
}

void NetworkSet::add_prefix(Number prefix, unsigned bits) {
  auto group = std::ranges::find(groups_, bits, &Group::prefix_bits);
  if (group == groups_.end()) group = groups_.insert(group, {static_cast<std::uint8_t>(bits), {}});
  group->prefixes.insert(prefix);
}

bool NetworkSet::contains(const Address& address) const {
  return std::ranges::any_of(groups_, [&address](const Group& group) {
    return group.prefixes.contains(prefix_of(address, group.prefix_bits));
  });
}

}  // namespace proxy::access
