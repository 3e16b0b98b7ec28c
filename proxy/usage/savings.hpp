// Turns what was delivered and fetched into a count of savings that only rises. No I/O.
//
// What is fetched is a debt, which deliveries pay off before any counts as saved. In a cluster one member
// keeps the debt for all, since a byte is fetched by one and delivered by others. Deliveries are held back a
// little, so that it hears of their fetches first.
#pragma once

#include <atomic>
#include <deque>
#include <mutex>

#include "proxy/usage/amounts.hpp"

namespace proxy::usage {

class Savings {
 public:
  void note(Amounts amounts, TimePoint now) {
    const std::scoped_lock lock(mutex_);
    fetched_ += amounts.fetched;
    if (amounts.delivered > 0) deliveries_.emplace_back(now, amounts.delivered);
  }
  // All that was fetched, and what was delivered by then.
  Amounts take_due(TimePoint delivered_by) {
    const std::scoped_lock lock(mutex_);
    Amounts due{0, std::exchange(fetched_, 0)};
    for (; !deliveries_.empty() && deliveries_.front().first <= delivered_by; deliveries_.pop_front())
      due.delivered += deliveries_.front().second;
    return due;
  }
  bool is_settled() {
    const std::scoped_lock lock(mutex_);
    return fetched_ == 0 && deliveries_.empty();
  }

  // For the keeper. Returns how much of it is saved.
  std::uint64_t settle(Amounts amounts) {
    const std::scoped_lock lock(mutex_);
    debt_ += amounts.fetched;
    const std::uint64_t paid = std::min(debt_, amounts.delivered);
    debt_ -= paid;
    return amounts.delivered - paid;
  }
  // What a restart must remember.
  std::uint64_t owed() {
    const std::scoped_lock lock(mutex_);
    std::uint64_t owed = debt_ + fetched_;
    for (const auto& [when, bytes] : deliveries_) owed -= std::min(owed, bytes);
    return owed;
  }
  // A member that no longer keeps the debt passes it on.
  std::uint64_t take_debt() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(debt_, 0);
  }

  std::atomic<std::uint64_t> saved{0};
  std::atomic<bool> is_being_settled{false};

 private:
  std::mutex mutex_;
  std::uint64_t fetched_ = 0;
  std::deque<std::pair<TimePoint, std::uint64_t>> deliveries_;
  std::uint64_t debt_ = 0;
};

}  // namespace proxy::usage
