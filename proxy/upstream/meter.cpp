#include "proxy/upstream/meter.hpp"

#include <random>

namespace proxy::upstream {

std::string account_name(const access::Caller& caller) {
  static const std::string this_host = http::join("host ", std::random_device{}());
  if (caller.is_relayed()) return caller.account;
  if (!caller.user().empty()) return http::join("user ", caller.user());
  return caller.client.is_loopback() ? this_host : caller.client.ip_text();
}

std::shared_ptr<Account> Accounts::open(const std::string& name) {
  constexpr std::size_t kKeptMax = 4096;
  const std::scoped_lock lock(mutex_);
  if (accounts_.size() >= kKeptMax)
    std::erase_if(accounts_, [](const auto& one) { return one.second.use_count() == 1; });
  std::shared_ptr<Account>& account = accounts_[name];
  if (!account) (account = std::make_shared<Account>())->name = name;
  return account;
}

void Meter::count() {
  account_->unpaid_bytes += channel_.bytes_in - std::exchange(counted_, channel_.bytes_in);
  TimePoint until = account_->waits_until;
  if (account_->unpaid_bytes >= lot_bytes_ && until != kNever &&
      account_->waits_until.compare_exchange_strong(until, kNever))
    pay_(account_);
}

bool Meter::is_open() {
  constexpr Duration kPaymentTime = std::chrono::milliseconds(1);
  count();
  const TimePoint now = next_look_.loop().now();
  const TimePoint until = account_->waits_until;
  if (now >= until) return true;
  next_look_.run_by(until == kNever ? now + kPaymentTime
                                    : std::min(until, now + std::chrono::milliseconds(200)));
  return false;
}

void Meter::wake_reader() {
  ++times_held_;
  if (channel_.actor != nullptr) channel_.actor->wake();
}

}  // namespace proxy::upstream
