// Which URLs are on their way from the origin, so that others wait for that head instead of asking too.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <variant>

#include "proxy/http/failure.hpp"
#include "proxy/io/job.hpp"
#include "proxy/io/notifier.hpp"

namespace proxy::cache {

// Why a waiter woke.
struct FillOutcome {
  enum Kind : std::uint8_t {
    Stored,        // Look again.
    NotShareable,  // Fetch for yourself.
    FailedForNow,  // Another fill may do better.
    TimedOut,      // Another would only make you wait as long again.
  };
  Kind kind = FailedForNow;
  http::Failure failure;  // If it timed out.
};

struct Fill {
  std::string key;
  FillOutcome outcome;  // Written once, before `settled`.
  std::atomic<bool> settled{false};
  std::atomic<std::size_t> waiters{0};
  Notifier on_settled;
  Notifier on_deserted;
};

class FillTable;

// The duty to fetch. One that is dropped unsettled has failed for now.
class FillOwner {
 public:
  FillOwner(FillTable& table, std::shared_ptr<Fill> fill) : table_(&table), fill_(std::move(fill)) {}
  FillOwner(FillOwner&&) noexcept = default;
  ~FillOwner() { settle({}); }

  void settle(FillOutcome outcome);
  [[nodiscard]] const std::shared_ptr<Fill>& fill() const { return fill_; }

 private:
  FillTable* table_;
  std::shared_ptr<Fill> fill_;
};

// An interest in a fill, for as long as this lives.
class FillWaiter {
 public:
  explicit FillWaiter(std::shared_ptr<Fill> fill) : fill_(std::move(fill)) { ++fill_->waiters; }
  FillWaiter(FillWaiter&&) noexcept = default;
  ~FillWaiter() {
    if (fill_ && --fill_->waiters == 0) fill_->on_deserted.notify();
  }

  // The owner's own timeouts bound this.
  Task<FillOutcome> wait(Job& job);

 private:
  std::shared_ptr<Fill> fill_;
};

// Shared by the workers, so that one fetch serves them all. A hit never comes here.
class FillTable : Pinned {
 public:
  // Makes the caller the one fetcher for this key, or gives it the running fill to wait for.
  std::variant<FillOwner, FillWaiter> start_or_join(Bytes key);
  // Later requests start a fill of their own. With `only`, does nothing if another has taken its place.
  void forget(Bytes key, const Fill* only = nullptr);

 private:
  std::mutex mutex_;
  boost::unordered_flat_map<Bytes, std::shared_ptr<Fill>, std::hash<Bytes>> fills_;
};

}  // namespace proxy::cache
