#include "proxy/cache/fills.hpp"

namespace proxy::cache {

void FillOwner::settle(FillOutcome outcome) {
  if (!fill_ || fill_->settled) return;
  table_->forget(fill_->key, fill_.get());
  fill_->outcome = std::move(outcome);
  fill_->settled = true;
  fill_->on_settled.notify();
}

Task<FillOutcome> FillWaiter::wait(Job& job) {
  Waiter waiter(job, fill_->on_settled);
  while (!waiter.holds([this] { return fill_->settled.load(); })) co_await job.wait(kNever);
  co_return fill_->outcome;
}

std::variant<FillOwner, FillWaiter> FillTable::start_or_join(Bytes key) {
  const std::scoped_lock lock(mutex_);
  if (const auto running = fills_.find(key); running != fills_.end()) return FillWaiter(running->second);
  auto fill = std::make_shared<Fill>();
  fill->key = key;
  fills_.emplace(fill->key, fill);
  return FillOwner(*this, std::move(fill));
}

void FillTable::forget(Bytes key, const Fill* only) {
  const std::scoped_lock lock(mutex_);
  const auto found = fills_.find(key);
  if (found != fills_.end() && (only == nullptr || found->second.get() == only)) fills_.erase(found);
}

}  // namespace proxy::cache
