#pragma once

#include <string>
#include <vector>

namespace ipoib {

struct InterfaceAddress {
  std::string interface;
  std::string ip;
};

// Every IP address of this host.
std::vector<InterfaceAddress> interface_addresses();

}  // namespace ipoib
