#include <gtest/gtest.h>

#include <thread>

#include "proxy/io/notifier.hpp"
#include "tests/unit/proxy/fixtures.hpp"

namespace proxy {
namespace {

using Waiting = InLoop;

Task<Done> wait_until(Job& job, Notifier& notifier, std::function<bool()> condition) {
  Waiter waiter(job, notifier);
  while (!waiter.holds(condition)) co_await job.wait(kNever);
  co_return Done{};
}

TEST_F(Waiting, NoNotificationFromAnotherThreadIsLost) {
  constexpr int kRounds = 2000;
  Notifier notifier;
  std::atomic<int> sent = 0;
  std::atomic<int> seen = 0;
  const std::jthread sender([&] {
    for (int round = 1; round <= kRounds; ++round) {
      sent = round;
      notifier.notify();
      for (int last = seen; last != round; last = seen) seen.wait(last);
    }
  });
  job.run_to_end(wait_until(job, notifier, [&] {
    seen = sent.load();
    seen.notify_one();
    return seen == kRounds;
  }));
  EXPECT_EQ(seen, kRounds);
}

TEST_F(Waiting, AJobThatIsNoLongerWantedEndsWhereItWaits) {
  Notifier notifier;
  int looks = 0;
  job.wanted = false;
  job.wake();
  job.run_to_end(wait_until(job, notifier, [&] { return ++looks > 2; }));
  EXPECT_EQ(looks, 2);
}

}  // namespace
}  // namespace proxy
