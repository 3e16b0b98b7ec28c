#include <gtest/gtest.h>

#include <random>

#include "tests/unit/wired_link.hpp"

namespace sdp::test {
namespace {

using Phase = Bypass::Phase;

// One reply, of which any part may go by a bypass.
struct BypassedReply {
  explicit BypassedReply(std::size_t messages_max = 100)
      : pair(small_settings(true), small_settings(true), messages_max, 0), client(pair.open()) {
    settle();
  }

  Stream& server() { return *pair.accepted.at(0); }
  void settle() { EXPECT_TRUE(pair.run_until_silent()); }
  void open_bypass() {
    ASSERT_TRUE(server().offer_bypass(0));
    settle();
    ASSERT_EQ(server().bypass_phase(), Phase::Open);
  }

  void announce(std::size_t most) {
    const std::size_t count = server().reserve_bypass(most);
    server().commit_bypass(sent, count);
    sent += count;
  }

  void write_some(std::size_t most) {
    std::string bytes(most, '\0');
    for (std::size_t index = 0; index < most; ++index) bytes[index] = PatternSource::at(sent + index);
    sent += write(server(), bytes);
  }

  void read_some(std::size_t most) {
    std::string bytes(most, '\0');
    bytes.resize(client->read(bytes));
    for (const char byte : bytes) ASSERT_EQ(byte, PatternSource::at(received++));
  }

  Pair pair;
  StreamPtr client;
  std::size_t sent = 0;
  std::size_t received = 0;
};

void take_a_step(BypassedReply& reply, std::minstd_rand& random) {
  Pair& pair = reply.pair;
  const std::size_t size = 1 + (random() % 5000);
  const std::size_t step = random() % 100;
  if (step < 10) return static_cast<void>(reply.server().offer_bypass(0));
  if (step < 12) return reply.server().withdraw_bypass();
  if (step < 14) return reply.client->gather_bypassed();
  if (step < 18) return reply.write_some(size);
  if (step < 35) return reply.announce(size);
  if (step < 50) return reply.read_some(size);
  if (step < 65) return static_cast<void>(pair.client.deliver_to(pair.server));
  if (step < 80) return static_cast<void>(pair.server.deliver_to(pair.client));
  Hub& hub = step < 90 ? pair.client_hub : pair.server_hub;
  hub.dispatch();
  hub.flush();
}

TEST(Bypass, KeepsEveryByteInOrderWhateverCrosses) {
  std::uint64_t bypassed = 0;
  for (unsigned seed = 1; seed <= 200 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::minstd_rand random(seed);
    BypassedReply reply(1 + (random() % 8));
    for (int step = 0; step < 600; ++step) {
      reply.pair.client.loses_descriptors = random() % 20 == 0;
      take_a_step(reply, random);
      ASSERT_LE(reply.client->ring_used(), reply.client->ring_depth());
    }
    reply.server().shutdown();
    reply.settle();
    reply.read_some(1 << 16);
    EXPECT_EQ(reply.received, reply.sent);
    EXPECT_TRUE(reply.client->peer_finished());
    EXPECT_EQ(reply.pair.client_hub.counters.protocol_errors + reply.pair.server_hub.counters.protocol_errors,
              0U);
    bypassed += reply.pair.server_hub.counters.bytes_bypassed;
  }
  EXPECT_GT(bypassed, 1000000U);
}

TEST(Bypass, AFileCutEarlyIsAResetAndNeverAnEnd) {
  for (const bool reads_first : {false, true}) {
    BypassedReply reply;
    reply.open_bypass();
    reply.announce(1000);
    reply.settle();
    reply.pair.client.passed_size = 999;
    if (reads_first) reply.read_some(1000);
    reply.server().shutdown();
    reply.settle();
    reply.read_some(1000);
    EXPECT_EQ(reply.received, 0U);
    EXPECT_EQ(reply.client->error(), ECONNRESET);
    EXPECT_FALSE(reply.client->peer_finished());
  }
}

TEST(Bypass, OnceWithdrawnItsFileMayBeCut) {
  BypassedReply reply;
  reply.open_bypass();
  reply.announce(1000);
  reply.server().withdraw_bypass();
  reply.settle();
  ASSERT_EQ(reply.server().bypass_phase(), Phase::None);
  reply.pair.client.passed_size = 0;
  reply.read_some(2000);
  EXPECT_EQ(reply.received, 1000U);
}

TEST(Bypass, AClientThatClosesEndsIt) {
  BypassedReply reply;
  reply.open_bypass();
  reply.client.reset();
  reply.server().withdraw_bypass();
  reply.settle();
  EXPECT_EQ(reply.server().bypass_phase(), Phase::None);
}

TEST(Bypass, AClientThatCouldNotTakeOneIsNotAskedAgain) {
  BypassedReply reply;
  reply.pair.client.loses_descriptors = true;
  ASSERT_TRUE(reply.server().offer_bypass(0));
  reply.settle();
  EXPECT_FALSE(reply.server().may_offer_bypass());
  EXPECT_FALSE(reply.client->may_offer_bypass());
}

}  // namespace
}  // namespace sdp::test
