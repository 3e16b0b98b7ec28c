// Counts connections against their limits. Shared by the workers, because the limits are the process's.
#pragma once

#include <array>
#include <atomic>
#include <map>
#include <mutex>

#include "proxy/config/config.hpp"
#include "proxy/log/log.hpp"
#include "sdp/base/budget.hpp"

namespace proxy {

// The first ones are sdp::Refusal's, in its order.
enum class Refusal : std::uint8_t {
  Budget,
  LockedMemory,
  Descriptors,
  Device,
  BadHello,
  ConnectionsMax,
  PerClientMax
};

struct RefusalText {
  Bytes label;
  Bytes advice;
};
inline constexpr std::array<RefusalText, 7> kRefusals{{
    {"memory_budget", "the buffer budget is spent; raise sdp.memory_bytes_max"},
    {"locked_memory", "no more memory can be pinned; raise the locked-memory limit (ulimit -l)"},
    {"descriptors", "no descriptor is free; raise the hard limit on open files (ulimit -n)"},
    {"device", "the RDMA device could not make a queue pair; run sdproxy doctor"},
    {"bad_hello", "its Hello is not one that we understand"},
    {"connections_max", "too many are open; raise server.connections_max"},
    {"connections_per_client_max", "its client has too many open; raise server.connections_per_client_max"},
}};

class Admission : Pinned {
 public:
  explicit Admission(sdp::Budget& budget) : budget_(budget) {}

  [[nodiscard]] bool is_full(const Config& config) const { return open_ >= config.server.connections_max; }
  // Unset means admitted, and leave() must follow with the same `by_client`.
  std::optional<Refusal> enter(const Config& config, const Address& client, bool by_client);
  void leave(const Address& client, bool by_client);
  void log_refusal(Transport transport, Refusal reason, TimePoint now);
  [[nodiscard]] std::size_t open() const { return open_; }

 private:
  bool enter_client(const Address& client, std::size_t limit);

  sdp::Budget& budget_;
  std::atomic<std::size_t> open_{0};
  std::mutex mutex_;
  std::map<decltype(Address::ip), std::size_t> by_client_;
  std::array<log::Throttle, kRefusals.size()> throttles_;
};

}  // namespace proxy
