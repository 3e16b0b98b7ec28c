#pragma once

#include <vector>

#include "proxy/common.hpp"

namespace proxy::admin {

struct ConnectionRow {
  std::uint64_t id = 0;
  Address peer;
  Transport transport = Transport::Tcp;
  std::size_t memory_bytes = 0;
  std::uint32_t ring_depth = 0;
  std::uint32_t ring_used = 0;
  std::uint64_t requests = 0;
  std::uint64_t bytes_received = 0;
  std::uint64_t bytes_sent = 0;
  Duration age{};
  bool busy = false;
};

// Leaves the `count` heaviest, heaviest first.
void keep_heaviest(std::vector<ConnectionRow>& rows, std::size_t count);

}  // namespace proxy::admin
