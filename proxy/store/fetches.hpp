// Which URLs are on their way from the origin, so that others wait for that head instead of asking too.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <variant>

#include "proxy/http/failure.hpp"
#include "proxy/io/job.hpp"
#include "proxy/io/notifier.hpp"

namespace proxy::store {

// Why a waiter woke.
struct FetchOutcome {
  enum Kind : std::uint8_t {
    Stored,        // Look again.
    NotShareable,  // Fetch for yourself.
    FailedForNow,  // Another fetch may do better.
    TimedOut,      // Another would only make you wait as long again.
  };
  Kind kind = FailedForNow;
  http::Failure failure;  // If it timed out.
};

struct SharedHead {
  std::string key;
  FetchOutcome outcome;  // Written once, before `settled`.
  std::atomic<bool> settled{false};
  std::atomic<std::size_t> waiters{0};
  Notifier on_settled;
  Notifier on_deserted;
};

class FetchTable;

// The duty to fetch. One that is dropped unsettled has failed for now.
class FetchOwner {
 public:
  FetchOwner(FetchTable& table, std::shared_ptr<SharedHead> head) : table_(&table), head_(std::move(head)) {}
  FetchOwner(FetchOwner&&) noexcept = default;
  ~FetchOwner() { settle({}); }

  void settle(FetchOutcome outcome);
  [[nodiscard]] const std::shared_ptr<SharedHead>& head() const { return head_; }

 private:
  FetchTable* table_;
  std::shared_ptr<SharedHead> head_;
};

// An interest in a fetch, for as long as this lives.
class FetchWaiter {
 public:
  explicit FetchWaiter(std::shared_ptr<SharedHead> head) : head_(std::move(head)) { ++head_->waiters; }
  FetchWaiter(FetchWaiter&&) noexcept = default;
  ~FetchWaiter() {
    if (head_ && --head_->waiters == 0) head_->on_deserted.notify();
  }

  // The owner's own timeouts bound this.
  Task<FetchOutcome> wait(Job& job);

 private:
  std::shared_ptr<SharedHead> head_;
};

// Shared by the workers, so that one fetch serves them all. A hit never comes here.
class FetchTable : Pinned {
 public:
  // Makes the caller the one fetcher for this key, or gives it the running fetch to wait for.
  std::variant<FetchOwner, FetchWaiter> start_or_join(Bytes key);
  // Later requests start a fetch of their own. With `only`, does nothing if another has taken its place.
  void forget(Bytes key, const SharedHead* only = nullptr);

 private:
  std::mutex mutex_;
  boost::unordered_flat_map<Bytes, std::shared_ptr<SharedHead>, std::hash<Bytes>> heads_;
};

}  // namespace proxy::store
