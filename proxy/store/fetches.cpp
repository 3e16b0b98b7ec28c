#include "proxy/store/fetches.hpp"

namespace proxy::store {

void FetchOwner::settle(FetchOutcome outcome) {
  if (!head_ || head_->settled) return;
  table_->forget(head_->key, head_.get());
  head_->outcome = std::move(outcome);
  head_->settled = true;
  head_->on_settled.notify();
}

Task<FetchOutcome> FetchWaiter::wait(Job& job) {
  Waiter waiter(job, head_->on_settled);
  while (!waiter.holds([this] { return head_->settled.load(); })) co_await job.wait(kNever);
  co_return head_->outcome;
}

std::variant<FetchOwner, FetchWaiter> FetchTable::start_or_join(Bytes key) {
  const std::scoped_lock lock(mutex_);
  if (const auto running = heads_.find(key); running != heads_.end()) return FetchWaiter(running->second);
  auto head = std::make_shared<SharedHead>();
  head->key = key;
  heads_.emplace(head->key, head);
  return FetchOwner(*this, std::move(head));
}

void FetchTable::forget(Bytes key, const SharedHead* only) {
  const std::scoped_lock lock(mutex_);
  const auto found = heads_.find(key);
  if (found != heads_.end() && (only == nullptr || found->second.get() == only)) heads_.erase(found);
}

}  // namespace proxy::store
