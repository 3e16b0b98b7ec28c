#include <gtest/gtest.h>

#include <deque>
#include <list>
#include <random>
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

class Sleeper final : public Actor {
 public:
  Sleeper(Loop& loop, int& left) : Actor(loop), left_(left) {}
  std::vector<Duration> lateness;

 private:
  void act() override {
    lateness.push_back(loop().now() - deadline());
    if (--left_ == 0) loop().stop();
  }
  int& left_;
};

TEST_F(Waiting, EachDeadlineWakesOnceAndNeverEarlyHoweverItWasMoved) {
  constexpr int kSleepers = 3000;
  int left = kSleepers / 3 * 2;
  std::minstd_rand random(1);
  const TimePoint start = Clock::now();
  std::deque<Sleeper> sleepers;
  for (int index = 0; index < kSleepers; ++index) {
    Sleeper& sleeper = sleepers.emplace_back(loop, left);
    sleeper.set_deadline(start + (index % 2 == 0 ? std::chrono::milliseconds(3600000)
                                                 : std::chrono::milliseconds(random() % 60)));
    sleeper.set_deadline(index % 3 == 0 ? kNever : start + std::chrono::milliseconds(random() % 60));
  }
  loop.run();
  for (int index = 0; index < kSleepers; ++index) {
    ASSERT_EQ(sleepers[index].lateness.size(), index % 3 == 0 ? 0U : 1U);
    for (const Duration lateness : sleepers[index].lateness) EXPECT_GE(lateness, Duration::zero());
  }
}

using Turns = InLoop;

TEST_F(Turns, ASmallRequestWaitsForOneTurnOfBulkAndNotForAll) {
  std::string order;
  DeferredCall small(loop, [&] { order += 's'; });
  std::list<DeferredCall> bulk;
  for (int count = 0; count < 4; ++count) {
    bulk.emplace_back(loop, [&] {
      order += 'B';
      if (order.size() == 1) small.wake();
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      if (order.size() == 5) loop.stop();
    });
    bulk.back().moves_bulk = true;
    bulk.back().wake();
  }
  loop.run();
  EXPECT_EQ(order, "BsBBB");
}

}  // namespace
}  // namespace proxy
