#include <gtest/gtest.h>

#include <random>

#include "tests/unit/wired_link.hpp"

namespace sdp::test {
namespace {

char byte_at(std::size_t position, std::size_t salt) {
  return static_cast<char>((position * 131) + (position >> 8) + salt);
}

// One end of a stream. As a real program would, it retries only after an event, so a lost one shows as a
// deadlock.
class Talker final : Stream::Observer {
 public:
  Talker(Stream& stream, std::size_t salt, std::size_t to_send)
      : stream_(stream), salt_(salt), to_send_(to_send) {
    stream.observe(this);
  }

  bool write_some(std::size_t most) {
    if (!may_write_ || finished_) return false;
    may_write_ = false;
    if (advert && !advert->ended()) return true;
    if (advert) sent += std::exchange(advert, nullptr)->taken();
    const auto owned = std::make_shared<std::string>(std::min(most, to_send_ - sent), '\0');
    std::string& bytes = *owned;
    for (std::size_t index = 0; index < bytes.size(); ++index) bytes[index] = byte_at(sent + index, salt_);
    advert = stream_.advertise(bytes, owned);
    if (advert) return true;
    const std::size_t count = write(stream_, bytes);
    sent += count;
    may_write_ = count == bytes.size();
    finished_ = sent == to_send_;
    if (finished_) stream_.shutdown();
    return true;
  }

  bool read_some(std::size_t most) {
    if (!may_read_) return false;
    std::string bytes(most, '\0');
    bytes.resize(stream_.read(bytes));
    for (const char byte : bytes) intact &= byte == byte_at(received++, salt_);
    may_read_ = bytes.size() == most;
    return true;
  }

  Stream& stream_;
  std::shared_ptr<Advert> advert;
  std::size_t sent = 0;
  std::size_t received = 0;
  bool intact = true;

 private:
  void on_stream_events(unsigned events) override {
    may_read_ |= (events & Stream::kReadable) != 0;
    may_write_ |= (events & Stream::kWritable) != 0;
  }

  std::size_t salt_;
  std::size_t to_send_;
  bool may_read_ = true;
  bool may_write_ = true;
  bool finished_ = false;
};

class Conversation {
 public:
  explicit Conversation(unsigned seed)
      : random_(seed),
        shared_(pick(2) == 0),
        pair_(ring_settings(), ring_settings(), 1 + pick(12),
              pick(2) == 0 ? 0 : UINT32_MAX - static_cast<std::uint32_t>(pick(40))) {
    for (std::size_t count = shared_ ? 1 + pick(4) : 1; count > 0; --count) opened_.push_back(pair_.open());
    EXPECT_TRUE(pair_.run_until_silent());
    for (std::size_t index = 0; index < opened_.size(); ++index) {
      for (Stream* end : {opened_[index].get(), pair_.accepted.at(index).get()}) {
        lengths_.push_back(pick(4) == 0 ? pick(50) : pick(60000));
        talkers_.emplace_back(*end, index, lengths_.back());
      }
    }
  }

  void run() {
    for (std::size_t step = pick(3000); step > 0; --step) act_at_random();
    ASSERT_TRUE(pair_.run_until_silent()) << "idle peers keep talking";
    pair_.pass_time();
    ASSERT_TRUE(pair_.run_until_silent());
    for (const Talker& talker : talkers_)
      ASSERT_TRUE(!talker.advert || talker.advert->ended()) << "a writer waits on a reader";
    pair_.client_hub.dispatch();
    pair_.server_hub.dispatch();
    for (bool moved = true; moved;) {
      moved = false;
      for (Talker& talker : talkers_) moved |= talker.write_some(5000);
      for (Talker& talker : talkers_) moved |= talker.read_some(3000);
      ASSERT_TRUE(pair_.run_until_silent());
      moved |= pair_.client_hub.dispatch();
      moved |= pair_.server_hub.dispatch();
    }
    for (std::size_t index = 0; index < talkers_.size(); ++index) {
      EXPECT_EQ(talkers_[index].received, lengths_[index ^ 1]);
      EXPECT_TRUE(talkers_[index].intact);
      EXPECT_TRUE(talkers_[index].stream_.peer_finished());
      EXPECT_EQ(talkers_[index].stream_.error(), 0);
    }
    EXPECT_EQ(pair_.client_hub.counters.protocol_errors + pair_.server_hub.counters.protocol_errors, 0U)
        << "credit was exceeded";
    opened_.clear();
    pair_.accepted.clear();
    EXPECT_EQ(pair_.client_budget.used() + pair_.server_budget.used(), 0U);
  }

 private:
  std::size_t pick(std::size_t choices) { return random_() % choices; }

  Settings ring_settings() {
    const auto least = static_cast<std::uint16_t>(3 + pick(3));
    Settings settings = small_settings(shared_, least, static_cast<std::uint16_t>(least + (pick(2) * 20)));
    settings.zero_copy_bytes_min = pick(2) * 2000;
    return settings;
  }

  void act_at_random() {
    Talker& talker = talkers_[pick(talkers_.size())];
    Hub& hub = pick(2) == 0 ? pair_.client_hub : pair_.server_hub;
    switch (pick(9)) {
      case 0:
        talker.write_some(1 + pick(std::array{20, 20, 5000, 5000, 50000}[pick(5)]));
        break;
      case 1:
        talker.read_some(1 + pick(3000));
        break;
      case 2:
        pair_.client.deliver_to(pair_.server);
        break;
      case 3:
        pair_.server.deliver_to(pair_.client);
        break;
      case 4:
        hub.dispatch();
        break;
      case 5:
        if (pick(20) == 0) hub.retune();
        if (pick(40) == 0) pair_.pass_time();
        if (pick(20) == 0 && talker.advert) talker.advert->cancel();
        break;
      case 6:
        pick(2) == 0 ? pair_.client.finish_read(pair_.server) : pair_.server.finish_read(pair_.client);
        break;
      default:
        hub.flush();
    }
    std::size_t unread = 0;
    for (const StreamPtr& stream : pair_.accepted) unread += stream->unread() + (2 * ChunkPool::kChunkBytes);
    ASSERT_LE(unread, pair_.server_budget.used()) << "more is held than was paid for";
  }

  std::mt19937 random_;
  bool shared_;
  Pair pair_;
  std::vector<StreamPtr> opened_;
  std::deque<Talker> talkers_;
  std::vector<std::size_t> lengths_;
};

TEST(Stream, BytesArriveOnceAndInOrderWithinCreditAndWithoutDeadlock) {
#ifdef __SANITIZE_THREAD__
  constexpr unsigned kSeeds = 100;  // One thread runs these, so TSan has little to find, and is slow at it.
#else
  constexpr unsigned kSeeds = 1500;
#endif
  for (unsigned seed = 0; seed < kSeeds && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Conversation(seed).run();
  }
}

class OneStream : public testing::TestWithParam<bool> {
 protected:
  OneStream() { pair.run_until_silent(); }

  void pour(int rounds) {
    std::string sink(1 << 16, 'x');
    for (; rounds > 0; --rounds) {
      write(*client, sink);
      pair.run_until_silent();
      server().read(sink);
      pair.run_until_silent();
    }
  }

  void forge(wire::Header header, Bytes body) {
    header.len = static_cast<std::uint32_t>(sizeof header + body.size());
    pair.server.receive(std::string(GetParam() ? wire::bytes_of(wire::U32{1}) : "")
                            .append(wire::bytes_of(header))
                            .append(body));
  }

  Stream& server() { return *pair.accepted.at(0); }

  Pair pair{small_settings(GetParam()), small_settings(GetParam()), 1000, 0};
  StreamPtr client = pair.open();
};
INSTANTIATE_TEST_SUITE_P(PlainAndShared, OneStream, testing::Bool());

TEST_P(OneStream, RequestAndReplyNeedNoBareUpdate) {
  std::array<char, 16> buffer{};
  for (int round = 0; round < 20; ++round) {
    for (const auto& [from, to, link] :
         {std::tuple(client.get(), &server(), &pair.client), {&server(), client.get(), &pair.server}}) {
      write(*from, "ping");
      pair.client_hub.flush();
      pair.server_hub.flush();
      ASSERT_EQ(pair.client.wire.size() + pair.server.wire.size(), 1U);
      link->deliver_to(link == &pair.client ? pair.server : pair.client);
      ASSERT_EQ(to->read(buffer), 4U);
    }
  }
}

TEST_P(OneStream, RingGrowsForBulkThenShrinks) {
  pour(8);
  EXPECT_EQ(server().ring_depth(), 16U);
  for (int tick = 0; tick < 4; ++tick) {
    pair.server_hub.now += std::chrono::milliseconds(300);
    pair.server_hub.tick();
  }
  EXPECT_EQ(server().ring_depth(), 4U);
}

TEST_P(OneStream, AReaderThatLagsGrantsHalfARingAtOnce) {
  pour(8);
  const std::string plenty(100'000, 'x');
  while (write(*client, plenty) > 0) pair.run_until_silent();
  std::string sip(500, '\0');
  std::size_t drunk = 0;
  const std::size_t full = server().unread();
  while (write(*client, plenty) == 0) {
    drunk += server().read(sip);
    pair.run_until_silent();
    ASSERT_LT(drunk, full);
  }
  EXPECT_GT(drunk, full / 3);
}

TEST_P(OneStream, RingStaysSmallWhenTheBudgetIsHalfSpent) {
  pair.server_budget.set_limit(2 * pair.server_budget.used());
  pour(8);
  EXPECT_EQ(server().ring_depth(), 4U);
}

TEST_P(OneStream, TenUnreadBytesPinNoBuffer) {
  const std::size_t idle = server().memory_bytes();
  write(*client, "0123456789");
  pair.run_until_silent();
  pair.server_hub.settle();
  EXPECT_EQ(server().memory_bytes() - idle, 256U);
}

TEST_P(OneStream, CreditOverrunResetsTheStream) {
  for (std::uint32_t sequence = 1; sequence <= 3; ++sequence)
    forge({wire::Mid::Data, 0, 4, 0, sequence, 0}, "x");
  EXPECT_EQ(server().error(), ECONNRESET);
  EXPECT_EQ(server().unread(), 2U);
  EXPECT_EQ(pair.server_hub.counters.protocol_errors, 1U);
  EXPECT_EQ(pair.server.is_open(), GetParam()) << "a shared link outlives one stream's mistake";
}

TEST_P(OneStream, ClosingWithUnreadBytesIsAReset) {
  write(*client, "unwanted");
  pair.run_until_silent();
  pair.accepted.clear();
  pair.run_until_silent();
  EXPECT_EQ(client->error(), ECONNRESET);
  EXPECT_FALSE(client->peer_finished());
}

TEST_P(OneStream, LinkLossIsNeverACleanEnd) {
  write(*client, "part");
  pair.client.close(ETIMEDOUT);
  pair.run_until_silent();
  EXPECT_EQ(server().unread(), 4U);
  EXPECT_EQ(server().error(), ECONNRESET);
  EXPECT_FALSE(server().peer_finished());
}

TEST(SharedLink, AllowanceIsRenewedAndTheBudgetRefuses) {
  Pair pair(small_settings(true), small_settings(true), SIZE_MAX, 0);
  pair.server_budget.set_limit(Link::kAllowance * Stream::ring_bytes(4, pair.server.terms().unit));
  std::vector<StreamPtr> streams;
  while (pair.client.can_open()) streams.push_back(pair.open());
  EXPECT_EQ(streams.size(), Link::kAllowance);
  pair.run_until_silent();
  ASSERT_TRUE(pair.client.can_open());
  streams.push_back(pair.open());
  pair.run_until_silent();
  EXPECT_EQ(streams.back()->error(), ECONNREFUSED);
  EXPECT_EQ(pair.refusals, 1);
  EXPECT_EQ(streams.front()->error(), 0);
}

TEST(SharedLink, ANewcomerDoesNotOvertakeThoseWhoWait) {
  Pair pair(small_settings(true), small_settings(true), 1, 0);
  const std::array streams{pair.open(), pair.open(), pair.open()};
  pair.run_until_silent();
  ASSERT_EQ(write(*streams[0], "fills the link"), 14U);
  ASSERT_EQ(write(*streams[1], "waits"), 0U);
  pair.client.deliver_to(pair.server);
  EXPECT_EQ(write(*streams[2], "comes later"), 0U);
  pair.client_hub.flush();
  EXPECT_EQ(write(*streams[1], "waits"), 5U);
}

TEST(SharedLink, APeerThatDoesNotOfferGetsPlainSdp) {
  const Pair pair(small_settings(true), small_settings(false), 8, 0);
  EXPECT_FALSE(pair.client.shared());
  EXPECT_FALSE(pair.server.shared());
}

}  // namespace
}  // namespace sdp::test
