#include <gtest/gtest.h>

#include "tests/unit/wired_link.hpp"

namespace sdp::test {
namespace {

Settings zero_copy_settings(bool shared) {
  Settings settings = small_settings(shared);
  settings.zero_copy_bytes_min = 4096;
  return settings;
}

class ZeroCopy : public testing::TestWithParam<bool> {
 protected:
  ZeroCopy() { pair.run_until_silent(); }

  Stream& server() { return *pair.accepted.at(0); }

  void read_what_came() {
    std::string piece(server().unread(), '\0');
    server().read(piece);
    received += piece;
  }

  Pair pair{zero_copy_settings(GetParam()), zero_copy_settings(GetParam()), 1000, 0};
  StreamPtr client = pair.open();
  std::string bytes = std::string(20000, 'a') + std::string(20000, 'b');
  std::string received;
};
INSTANTIATE_TEST_SUITE_P(PlainAndShared, ZeroCopy, testing::Bool());

TEST_P(ZeroCopy, AReaderThatKeepsUpTakesEverythingInPlace) {
  EXPECT_EQ(client->advertise(Bytes(bytes).substr(0, 4095)), nullptr);
  const auto advert = client->advertise(bytes);
  EXPECT_EQ(write(*client, "would overtake"), 0U);
  client->shutdown();
  for (int batch = 0; batch < 3; ++batch) {
    EXPECT_FALSE(server().peer_finished());
    pair.run_until_silent();
    read_what_came();
  }
  EXPECT_EQ(received, bytes);
  EXPECT_TRUE(advert->ended() && server().peer_finished());
  EXPECT_EQ(advert->taken(), bytes.size());
  EXPECT_EQ(pair.client_hub.counters.bytes_copied_in, 0U);
  EXPECT_EQ(pair.client.windows_open(), 0U);
}

TEST_P(ZeroCopy, ASlowReaderHandsTheRestBack) {
  const auto advert = client->advertise(bytes);
  pair.run_until_silent();
  EXPECT_FALSE(advert->ended());
  pair.pass_time();
  pair.run_until_silent();
  EXPECT_TRUE(advert->ended());
  EXPECT_EQ(advert->taken(), Pulls::kBatch * pair.client.terms().unit);
  EXPECT_EQ(server().unread(), advert->taken());
  EXPECT_FALSE(client->would_advertise(bytes.size()));
}

TEST_P(ZeroCopy, ATightBudgetDeclines) {
  pair.server_budget.set_limit(2 * pair.server_budget.used());
  const auto advert = client->advertise(bytes);
  pair.run_until_silent();
  EXPECT_TRUE(advert->ended());
  EXPECT_EQ(advert->taken(), 0U);
  EXPECT_EQ(pair.client_hub.counters.adverts_declined, 1U);
}

TEST_P(ZeroCopy, PayloadDuringAnAdvertIsAMistake) {
  client->advertise(bytes);
  pair.client.deliver_to(pair.server);
  const wire::Header header{wire::Mid::Data, 0, 4, 17, 2, 0};
  pair.server.receive(
      std::string(GetParam() ? wire::bytes_of(wire::U32{1}) : "").append(wire::bytes_of(header)) + "x");
  EXPECT_EQ(server().error(), ECONNRESET);
  EXPECT_EQ(server().unread(), 0U);
}

// Does one step of a transfer, in which everything happens as early or as late as `reads_lag` says.
void step(Pair& pair, int index, bool reads_lag) {
  std::array<char, 65536> sink{};
  pair.client_hub.flush();
  pair.server_hub.flush();
  if (index % 4 == 0) pair.client.deliver_to(pair.server);
  if (index % 4 == 1 && !reads_lag) pair.server.finish_read(pair.client);
  if (index % 4 == 2 && !pair.accepted.empty()) pair.accepted[0]->read(sink);
  if (index % 4 == 3) pair.server.deliver_to(pair.client);
}

TEST(ZeroCopyEnding, CancelAbortAndCloseAreSafeAtEveryStep) {
  enum Ending : std::uint8_t {
    Cancel,
    Revoke,
    WriterAborts,
    WriterCloses,
    ReaderAborts,
    ReaderCloses,
    Endings
  };
  for (int variant = 0; variant < 2 * Endings * 14; ++variant) {
    const bool shared = variant % 2 == 0;
    const int ending = variant / 2 % Endings;
    const int steps = variant / 2 / Endings;
    SCOPED_TRACE(testing::Message() << "shared " << shared << ", ending " << ending << ", step " << steps);
    Pair pair(zero_copy_settings(shared), zero_copy_settings(shared), 1000, 0);
    StreamPtr client = pair.open();
    pair.run_until_silent();
    const auto bytes = std::make_shared<std::string>(40000, 'x');
    const auto advert = client->advertise(*bytes, bytes);
    for (int index = 0; index < steps; ++index) step(pair, index, false);

    if (ending == Cancel) advert->cancel();
    if (ending == Revoke) advert->revoke();
    if (ending == WriterAborts) client->abort();
    if (ending == WriterCloses) client.reset();
    if (ending == ReaderAborts) pair.accepted[0]->abort();
    if (ending == ReaderCloses) pair.accepted.clear();
    for (int index = 0; index < 12; ++index) step(pair, index, true);
    for (int index = 0; index < 40; ++index) step(pair, index, false);

    EXPECT_TRUE(advert->ended());
    EXPECT_EQ(bytes.use_count(), 1);
    EXPECT_EQ(pair.client.windows_open(), 0U);
    EXPECT_EQ(pair.server.reads_denied, 0);
    EXPECT_EQ(pair.client_hub.counters.protocol_errors + pair.server_hub.counters.protocol_errors, 0U);
    if (ending == Cancel) {
      EXPECT_EQ(advert->taken(), pair.server_hub.counters.zero_copy_bytes_received);
    }
    if (shared && ending != Revoke) {
      EXPECT_TRUE(pair.client.is_open() && pair.server.is_open()) << "other streams need the link";
    }
    client.reset();
    pair.accepted.clear();
    pair.run_until_silent();
    EXPECT_EQ(pair.client_budget.used() + pair.server_budget.used(), 0U);
  }
}

}  // namespace
}  // namespace sdp::test
