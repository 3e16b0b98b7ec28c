// What is wrong with a host, and the command that mends it.
#pragma once

#include <cstdint>

#include "ipoib/host.hpp"

namespace ipoib {

struct Finding {
  enum Severity : std::uint8_t { Warning, Error };
  Severity severity;
  std::string code;  // Stable, for scripts.
  std::string problem;
  std::string fix;
};

// What cannot be read from files.
struct Process {
  static Process current();

  std::uint64_t locked_bytes_max = 0;
  std::uint64_t descriptors_max = 0;
  std::optional<int> usable_devices;  // Those that libibverbs has a provider for, if it was asked.
  bool can_lock_enough = true;
};

// An error means that verbs cannot work here at all.
std::vector<Finding> diagnose(const Host& host, const Process& process);
// Unset if the port is active.
std::optional<Finding> diagnose_port(const Port& port);
bool can_listen(const Host& host, const Interface& interface);

// What IPoIB's connected mode pins for its own receive rings.
struct ConnectedModeCost {
  std::uint64_t with_shared_queue_bytes;
  std::uint64_t without_shared_queue_bytes;
};
ConnectedModeCost connected_mode_cost(const Host& host, std::uint64_t peers);

}  // namespace ipoib
