#include "proxy/io/notifier.hpp"

#include <algorithm>

namespace proxy {

void Notifier::subscribe(const std::shared_ptr<Subscription>& subscription) {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(subscription->listed, true)) return;
  // Before the list grows, it drops those whose waiters have gone.
  if (subscriptions_.size() == subscriptions_.capacity()) {
    std::erase_if(subscriptions_, [](const auto& listed) { return listed.use_count() == 1; });
    subscriptions_.reserve(2 * subscriptions_.size());
  }
  subscriptions_.push_back(subscription);
}

void Notifier::notify() {
  decltype(subscriptions_) due;
  {
    const std::scoped_lock lock(mutex_);
    due.swap(subscriptions_);
    for (const auto& subscription : due) subscription->listed = false;
  }
  // One message for each worker, however many wait there.
  while (!due.empty()) {
    Loop& loop = due.back()->loop;
    const auto here = std::ranges::partition(due, [&loop](const auto& one) { return &one->loop != &loop; });
    decltype(subscriptions_) batch(std::make_move_iterator(here.begin()),
                                   std::make_move_iterator(here.end()));
    due.erase(here.begin(), here.end());
    auto wake_all = [batch = std::move(batch)] {
      for (const auto& subscription : batch) {
        if (subscription->actor != nullptr) subscription->actor->wake();
      }
    };
    loop.is_this_threads() ? wake_all() : loop.post(std::move(wake_all));
  }
}

}  // namespace proxy
