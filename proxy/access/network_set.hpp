#pragma once

#include <set>
#include <vector>

#include "proxy/common.hpp"

namespace proxy::access {

// A lookup costs one search for each prefix length in use, whatever the number of networks.
class NetworkSet {
 public:
  // False if `text` is not an address or a range FIRST-LAST, with or without /BITS or /NETMASK after it.
  bool add(Bytes text);
  [[nodiscard]] bool contains(const Address& address) const;

 private:
  __extension__ using Number = unsigned __int128;
  struct Group {
    std::uint8_t prefix_bits;
    std::set<Number> prefixes;
  };
  static Number prefix_of(const Address& address, unsigned bits);
  void add_prefix(Number prefix, unsigned bits);

  std::vector<Group> groups_;
};

}  // namespace proxy::access
