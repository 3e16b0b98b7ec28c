// Holds a reply from an origin to its user's share of cluster.origin_bytes_per_second_max. Bytes are read
// first and paid for after, a lot at a time. A read that is held back closes TCP's window, which slows the
// origin.
#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "proxy/access/caller.hpp"
#include "proxy/relay/body_reader.hpp"

namespace proxy::upstream {

// The same on every member that works for this caller.
std::string account_name(const access::Caller& caller);

struct Account {
  std::string name;
  std::atomic<std::uint64_t> unpaid_bytes{0};
  std::atomic<TimePoint> waits_until{};  // kNever while a lot is being paid for.
};

// Shared by the workers.
class Accounts {
 public:
  std::shared_ptr<Account> open(const std::string& name);

 private:
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Account>> accounts_;
};

// Pays for what is unpaid, and then sets the account's wait.
using Pay = std::function<void(std::shared_ptr<Account>)>;

class Meter final : public BodyReader::Gate, Pinned {
 public:
  Meter(Loop& loop, Channel& channel, std::shared_ptr<Account> account, std::uint64_t lot_bytes,
        const Pay& pay)
      : channel_(channel),
        account_(std::move(account)),
        lot_bytes_(lot_bytes),
        pay_(pay),
        counted_(channel.bytes_in),
        next_look_(loop, [this] { wake_reader(); }) {}

  bool is_open() override;
  void count();
  // Being held back is no stall.
  [[nodiscard]] std::uint64_t times_held() const { return times_held_; }

 private:
  void wake_reader();

  Channel& channel_;
  std::shared_ptr<Account> account_;
  std::uint64_t lot_bytes_;
  const Pay& pay_;
  std::uint64_t counted_;
  std::uint64_t times_held_ = 0;
  DeferredCall next_look_;
};

}  // namespace proxy::upstream
