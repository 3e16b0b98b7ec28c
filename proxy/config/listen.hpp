#pragma once

#include <vector>

#include "proxy/common.hpp"

namespace proxy {

// An entry of server.listen: an address, or an interface that stands for all its addresses.
struct ListenSpec {
  static std::optional<ListenSpec> parse(Bytes text);
  // Throws std::runtime_error if the interface is missing or has no address.
  [[nodiscard]] std::vector<Address> addresses() const;
  [[nodiscard]] std::string text() const {
    return interface.empty() ? address.text() : interface + ":" + std::to_string(address.port);
  }

  Address address;
  std::string interface;
};

}  // namespace proxy
