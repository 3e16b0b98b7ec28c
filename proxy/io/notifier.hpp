// Waiting for something that another job makes true, on any worker.
//
//   Waiter waiter(job, notifier);
//   while (!waiter.holds(condition)) co_await job.wait(deadline);
//
// Whoever makes the condition true then calls notify(). No wake-up can be lost, because holds() never says
// false without having subscribed and then looked again.
#pragma once

#include <mutex>
#include <vector>

#include "proxy/io/loop.hpp"

namespace proxy {

class Notifier : Pinned {
 public:
  // Outlives its waiter, if a notification is on its way to that thread.
  struct Subscription {
    Loop& loop;
    Actor* actor;         // Touched only on the loop's thread.
    bool listed = false;  // Under the notifier's lock.
  };

  // Until the next notify().
  void subscribe(const std::shared_ptr<Subscription>& subscription);
  void notify();

 private:
  std::mutex mutex_;
  std::vector<std::shared_ptr<Subscription>> subscriptions_;
};

class Waiter : Pinned {
 public:
  Waiter(Actor& actor, Notifier& notifier) : actor_(actor), notifier_(notifier) {}
  ~Waiter() {
    if (subscription_) subscription_->actor = nullptr;
  }

  // If not, the next notify() wakes the actor.
  template <class Condition>
  bool holds(Condition condition) {
    if (condition()) return true;
    if (!subscription_)
      subscription_ =
          std::make_shared<Notifier::Subscription>(Notifier::Subscription{actor_.loop(), &actor_});
    notifier_.subscribe(subscription_);
    return condition();
  }

 private:
  Actor& actor_;
  Notifier& notifier_;
  std::shared_ptr<Notifier::Subscription> subscription_;
};

}  // namespace proxy
