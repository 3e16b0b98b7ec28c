// The parts of the fabrics that need no device and no peer.
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <deque>
#include <random>

#include "sdp/base/spin_policy.hpp"
#include "sdp/local/doorbell.hpp"
#include "sdp/local/ring.hpp"
#include "sdp/preload/rules.hpp"
#include "sdp/protocol/wire.hpp"
#include "sdp/verbs/liveness.hpp"
#include "sdp/verbs/plan.hpp"
#include "sdp/verbs/pool.hpp"

namespace sdp {
namespace {

TEST(Greeting, SurvivesEncodingAndPadding) {
  EXPECT_TRUE(rc::check([](bool ipv6, bool shared, bool pulls, bool empty_sends, std::uint16_t port,
                           std::uint32_t seed) {
    const wire::Greeting hello{.ring = *rc::gen::inRange<std::uint16_t>(3, 5000),
                               .buffer_bytes = *rc::gen::inRange(1024U, 1U << 20),
                               .port = port,
                               .ipv6 = ipv6,
                               .shared = shared,
                               .seed = seed,
                               .pulls = pulls,
                               .empty_sends = empty_sends,
                               .bypass = *rc::gen::arbitrary<bool>()};
    const auto encoded = wire::encode_greeting(wire::Mid::Hello, hello);
    RC_ASSERT(wire::decode_greeting(wire::Mid::Hello, {encoded.data.data(), encoded.data.size()}) == hello);
    RC_ASSERT(!wire::decode_greeting(wire::Mid::HelloAck, encoded.bytes()));
  }));
}

TEST(Liveness, OnlySendsThatWaitAWholePeriodAreHoarding) {
  using verbs::Liveness;
  constexpr std::chrono::seconds kPeriod(30);
  const auto at = [](int seconds) { return TimePoint(std::chrono::seconds(seconds)); };
  Liveness link;
  EXPECT_EQ(link.check(at(29), kPeriod, true), Liveness::Fine);
  EXPECT_EQ(link.check(at(30), kPeriod, true), Liveness::Fine) << "a new link's first send is a second old";
  EXPECT_EQ(link.check(at(60), kPeriod, false), Liveness::Silent);
  EXPECT_EQ(link.check(at(90), kPeriod, true), Liveness::Silent) << "this send may have only just left";
  EXPECT_EQ(link.check(at(120), kPeriod, true), Liveness::Hoarding);
  link.on_heard();
  EXPECT_EQ(link.check(at(150), kPeriod, true), Liveness::Fine);
}

TEST(Greeting, HasTheStandardLayout) {
  const auto encoded =
      wire::encode_greeting(wire::Mid::Hello, {.ring = 4, .buffer_bytes = 0x4000, .port = 0x1234});
  const Bytes standard("\0\0\0\4\0\0\0\x20\0\0\0\0\0\0\0\0\x22\x40\0\1\0\0\x40\0\0\0\x40\0\x12\x34\0\0", 32);
  EXPECT_EQ(encoded.bytes().substr(0, 32), standard);
  EXPECT_FALSE(
      wire::decode_greeting(wire::Mid::Hello, standard).value_or(wire::Greeting{.shared = true}).shared);
  EXPECT_FALSE(wire::decode_greeting(wire::Mid::Hello, standard.substr(0, 31)));
}

TEST(LocalRing, DeliversEveryMessageAcrossManyWraps) {
  local::RingControl control{};
  alignas(8) std::array<char, 1024> data{};
  local::RingWriter writer(control, data);
  local::RingReader reader(control, data);
  std::deque<std::string> in_flight;
  std::mt19937 random(1);
  std::size_t delivered = 0;
  for (int step = 0; step < 200000; ++step) {
    const std::size_t least = 1 + (random() % 200);
    if (const Buffer room =
            random() % 2 == 0 ? writer.reserve(least, least + (random() % 50), random() % 2 * 128) : Buffer{};
        !room.empty()) {
      ASSERT_GE(room.size(), least);
      in_flight.emplace_back(room.size(), static_cast<char>(step)).copy(room.data(), room.size());
      writer.commit(room.size());
    }
    if (random() % 3 == 0) writer.publish();
    if (const Bytes message = random() % 2 == 0 && reader.refresh() ? reader.next() : Bytes{};
        !message.empty()) {
      ASSERT_EQ(message, in_flight.front());
      in_flight.pop_front();
      ++delivered;
    }
    if (random() % 3 == 0) reader.release();
  }
  EXPECT_GT(delivered, 30000U);
  EXPECT_FALSE(reader.broken() || writer.broken());
}

// Lets the peer run after each store.
struct SteppedControl {
  struct Flag : std::atomic<std::uint32_t> {
    void store(std::uint32_t value) {
      atomic::store(value);
      after_store();
    }
  };
  static inline std::function<void()> after_store;
  Flag reader_asleep{};
  Flag writer_waits{};
};

TEST(Doorbell, AWriterThatSleepsForRoomIsWokenWhereverAReleaseFalls) {
  for (const int release_after : {1, 2}) {
    SteppedControl in;
    SteppedControl out;
    bool rung = false;
    const auto peer_releases = [&] { rung |= local::take_wish_for_room(out) && local::take_sleeper(in); };
    int stores = 0;
    SteppedControl::after_store = [&] {
      if (++stores == release_after) peer_releases();
    };
    local::announce_sleep(in, out, true);
    // That release freed too little, so the writer sleeps. The next frees enough.
    peer_releases();
    EXPECT_TRUE(rung) << "after store " << release_after;
  }
}

TEST(Pool, RunsOnWhatItCanPin) {
  std::size_t lockable = std::size_t{5} * 16384;
  verbs::Pool pool(16384, 1000, [&lockable](Buffer slab) -> std::optional<verbs::Pool::Registration> {
    if (slab.size() > lockable) return std::nullopt;
    lockable -= slab.size();
    return verbs::Pool::Registration{7, nullptr};
  });
  EXPECT_FALSE(pool.ensure(100));
  ASSERT_EQ(pool.free(), 5U);
  verbs::Block* block = pool.take();
  EXPECT_EQ(block->key, 7U);
  pool.give(*block);
  EXPECT_EQ(pool.free(), pool.total());
  lockable = 16384;
  EXPECT_FALSE(pool.ensure(6)) << "the device is not asked at every send";
  pool.try_again();
  EXPECT_TRUE(pool.ensure(6));
}

TEST(Plan, EveryEngineAndDeviceFitsTheLimitTogether) {
  EXPECT_TRUE(rc::check([](bool shared_queue) {
    Settings settings;
    settings.links_max = *rc::gen::inRange<std::uint16_t>(1, 65);
    const std::size_t devices = *rc::gen::inRange<std::size_t>(1, 9);
    const std::size_t users = settings.links_max * devices;
    const std::size_t lockable = users * 1024 * *rc::gen::inRange<std::size_t>(384, 65536);
    const auto plan = verbs::Plan::make(settings, shared_queue, lockable, devices);
    const std::size_t queues = ((plan.completions + 1) * 64) + (plan.full_size_links * 65536);
    RC_ASSERT(users * (queues + (plan.blocks_max * settings.buffer_bytes)) < lockable);
    RC_ASSERT((shared_queue ? plan.shared_ring >= 8 && plan.shared_ring + 8 <= plan.blocks_max
                            : plan.shared_ring == 0));
  }));
}

TEST(Rules, FirstMatchWinsWhateverTheFileLooksLike) {
  using preload::Role;
  using preload::Use;
  preload::Rules rules;
  const auto problems = rules.read(
      "\xEF\xBB\xBF# comment\r\n\r\n USE Tcp connect w?et *:80-90 \r\nuse sdp client other *:*\r\nuse udp "
      "client * *:*\r\n"
      "use sdp client * 10.0.0.0/8:*\nlog min-level 7 destination file a.log",
      "wget");
  EXPECT_EQ(problems, std::vector<std::string>{"5: the word after use must be sdp, tcp or both"});
  const auto at = [](const char* text) { return Address::parse(text).value_or(Address{}); };
  EXPECT_EQ(rules.use_for(Role::Client, at("10.1.1.1:80")), Use::Tcp);
  EXPECT_EQ(rules.use_for(Role::Client, at("10.1.1.1:91")), Use::Sdp);
  EXPECT_EQ(rules.use_for(Role::Client, at("11.1.1.1:91")), Use::Both);
  EXPECT_EQ(rules.use_for(Role::Server, at("10.1.1.1:80")), Use::Both);
  EXPECT_EQ(rules.log_level, 7);
  EXPECT_EQ(rules.log_file, "a.log");
}

// What waits of these lengths cost, in turn, over what sleeping through each would.
double cost_of_spinning(const std::vector<int>& waits_us) {
  constexpr int kWaits = 20000;
  constexpr Duration kSleep = std::chrono::microseconds(50);
  SpinPolicy policy(kSleep);
  Duration spent{};
  TimePoint now;
  for (std::size_t index = 0; index < kWaits; ++index) {
    const Duration wait = std::chrono::microseconds(waits_us[index % waits_us.size()]);
    spent += wait <= policy.allowance() ? wait : policy.allowance() + kSleep;
    policy.on_wait(wait, now += wait);
  }
  return std::chrono::duration<double>(spent) / (kWaits * kSleep);
}

TEST(SpinPolicy, SpinsWhereThatIsCheaperThanSleepingAndNowhereElse) {
  EXPECT_LT(cost_of_spinning({10}), 0.6);
  EXPECT_LT(cost_of_spinning({10, 10, 10, 10, 10, 10, 10, 10, 10, 400}), 0.7);
  EXPECT_TRUE(rc::check([] {
    const auto waits = *rc::gen::nonEmpty(rc::gen::container<std::vector<int>>(rc::gen::inRange(1, 200)));
    RC_ASSERT(cost_of_spinning(waits) < 1.1);
  }));
  EXPECT_EQ(cost_of_spinning({1, 1000}), 1);
}

}  // namespace
}  // namespace sdp
