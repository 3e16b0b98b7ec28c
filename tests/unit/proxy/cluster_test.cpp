#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>
#include <sys/socket.h>

#include <random>
#include <set>

#include "proxy/cluster/copy_register.hpp"
#include "proxy/cluster/crowds.hpp"
#include "proxy/cluster/fair_clock.hpp"
#include "proxy/cluster/hash_ledger.hpp"
#include "proxy/cluster/member_channel.hpp"
#include "proxy/cluster/member_tls.hpp"
#include "proxy/cluster/message.hpp"
#include "proxy/cluster/reputation.hpp"
#include "proxy/cluster/schedule.hpp"
#include "proxy/io/tcp_channel.hpp"
#include "tests/unit/proxy/fixtures.hpp"

namespace proxy::cluster {
namespace {

using std::chrono::milliseconds;

std::vector<MemberId> member_ids(std::size_t count) {
  std::vector<MemberId> ids;
  ids.reserve(count);
  while (ids.size() < count)
    ids.push_back(id_of(Address::loopback_v4().with_port(static_cast<std::uint16_t>(ids.size() + 1))));
  return ids;
}

TEST(Placement, NeverChangesBetweenReleases) {
  const auto ids = member_ids(10);
  const Placement placement(ids, "http://a.test:80/model");
  std::string owners;
  for (std::uint64_t stripe = 0; stripe < 24; ++stripe) http::append(owners, placement.owner(stripe));
  EXPECT_EQ(owners, "000859132732430969751549");
}

TEST(Placement, IsEvenAndMovesOnlyANewcomersShare) {
  const auto ids = member_ids(17);
  const auto fewer = member_ids(16);
  for (const Bytes key : {"", "a", "b", "https://a.test:443/model#protected"}) {
    const Placement before(fewer, key);
    const Placement after(ids, key);
    std::array<int, 17> owned{};
    for (std::uint64_t stripe = 0; stripe < 4096; ++stripe) {
      const std::size_t owner = after.owner(stripe);
      ++owned.at(owner);
      ASSERT_TRUE(owner == 16 || owner == before.owner(stripe));
      ASSERT_TRUE(after.owns(owner, stripe) && !after.owns((owner + 1) % 17, stripe));
      ASSERT_EQ(after.best(stripe, [](std::size_t member) { return member != 16; }), before.owner(stripe));
    }
    // The mean is 241, and chance alone spreads it by 15.
    EXPECT_GT(std::ranges::min(owned), 180);
    EXPECT_LT(std::ranges::max(owned), 301);
  }
}

RC_GTEST_PROP(Schedule, GivesEachStripeOnceAndNeverStalls, (std::uint64_t seed)) {
  const auto ids = member_ids(*rc::gen::inRange(1, 60));
  const Placement placement(ids, "key");
  Schedule schedule(placement, 5, seed);
  std::minstd_rand random(seed);
  std::vector<Schedule::Turn> running;
  std::set<std::uint64_t> given;
  while (given.size() < 200) {
    schedule.extend(std::min<std::uint64_t>(205, schedule.end() + (random() % 3)));
    if (const auto turn = random() % 3 != 0 || running.empty() ? schedule.next() : std::nullopt) {
      RC_ASSERT(turn->stripe >= 5U && turn->stripe < schedule.end() && given.insert(turn->stripe).second);
      running.push_back(*turn);
    } else if (running.empty()) {
      RC_ASSERT(schedule.is_empty());
    } else {
      std::swap(running[random() % running.size()], running.back());
      schedule.finish(running.back());
      running.pop_back();
    }
  }
}

RC_GTEST_PROP(Groups, AreAgreedOnByTheirMembersAndStayInTheirRack, ()) {
  const auto racks =
      *rc::gen::container<std::vector<unsigned>>(*rc::gen::inRange(1, 300), rc::gen::inRange(0U, 3U));
  const auto member = *rc::gen::inRange<std::size_t>(0, racks.size());
  const auto group = group_of(member, racks);
  const auto in_rack = static_cast<std::size_t>(std::ranges::count(racks, racks[member]));
  RC_ASSERT(std::ranges::count(group, member) == 1 && group.size() <= 64U &&
            group.size() >= std::min<std::size_t>(in_rack, 16));
  for (const std::size_t other : group)
    RC_ASSERT(racks[other] == racks[member] && group_of(other, racks) == group);
}

TEST(Relays, DealEvenlyAndShareOutALostOnesStripes) {
  const std::vector<std::size_t> group{0, 1, 2, 3, 4};
  const Relays relays(group, "key");
  std::array<int, 5> dealt{};
  for (std::uint64_t stripe = 0; stripe < 100; ++stripe)
    ++dealt.at(relays.best(stripe, [](std::size_t member) { return member != 2; }).value_or(2));
  EXPECT_EQ(dealt, (std::array{25, 25, 0, 25, 25}));
}

TEST(Crowds, AreOfSeveralReadersAtOneTime) {
  Crowds crowds;
  TimePoint now = Clock::now();
  for (const MemberId reader : {1, 2, 3, 1, 2, 3}) EXPECT_FALSE(crowds.note_reader("a", reader, false, now));
  EXPECT_FALSE(crowds.note_reader("b", 4, false, now));
  EXPECT_TRUE(crowds.note_reader("a", 4, false, now));
  EXPECT_TRUE(crowds.note_reader("a", 1, false, now));
  EXPECT_FALSE(crowds.note_reader("a", 1, false, now += std::chrono::seconds(3)));
  EXPECT_TRUE(crowds.note_reader("a", 2, true, now));
}

TEST(FairClock, SharesEvenlyAndLeavesNothingUnused) {
  // Each reader takes 1,000 bytes whenever it may, but no sooner than its own pace allows.
  const auto rates = [](const std::vector<std::pair<std::string, int>>& accounts_and_paces) {
    FairClock clock;
    std::map<std::string, int> taken;
    std::vector<TimePoint> ready(accounts_and_paces.size());
    for (TimePoint now; now < TimePoint(std::chrono::seconds(100)); now += milliseconds(1)) {
      for (std::size_t reader = 0; reader < ready.size(); ++reader) {
        const auto& [account, pace_ms] = accounts_and_paces[reader];
        if (now < ready[reader]) continue;
        ready[reader] =
            now + std::max<Duration>(milliseconds(pace_ms), clock.charge(account, 1000, 100'000, now));
        taken[account] += 10;
      }
    }
    return taken;
  };
  auto greedy = rates({{"a", 0}, {"a", 0}, {"a", 0}, {"b", 0}});
  EXPECT_NEAR(greedy["a"], 50'000, 1000);
  EXPECT_NEAR(greedy["b"], 50'000, 1000);
  auto modest = rates({{"a", 0}, {"b", 100}});
  EXPECT_NEAR(modest["b"], 10'000, 100);
  EXPECT_NEAR(modest["a"], 90'000, 5000);
}

TEST(Reputation, BlamesAMemberOnlyWhereTheOthersAreFast) {
  Reputation reputation(milliseconds(1000));
  for (std::size_t member = 1; member < 5; ++member) reputation.on_stripe(member, milliseconds(900));
  reputation.on_wait(0, milliseconds(5000), milliseconds(5000));
  EXPECT_FALSE(reputation.is_avoided(0));
  for (std::size_t member = 1; member < 9; ++member) reputation.on_stripe(member, milliseconds(10));
  reputation.on_wait(0, milliseconds(600), milliseconds(600));
  EXPECT_FALSE(reputation.is_avoided(0));
  reputation.on_wait(0, milliseconds(600), milliseconds(600));
  EXPECT_TRUE(reputation.is_avoided(0));
}

TEST(Reputation, ForgivesOnlyAsMuchAsAMembersTimelyStripesTook) {
  const auto is_avoided_with = [](int timely_between_waits) {
    Reputation reputation(milliseconds(1000));
    for (int wait = 0; wait < 10; ++wait) {
      for (int stripe = 0; stripe < timely_between_waits; ++stripe) reputation.on_stripe(0, milliseconds(10));
      for (std::size_t member = 1; member < 5; ++member) reputation.on_stripe(member, milliseconds(10));
      reputation.on_wait(0, milliseconds(400), milliseconds(400));
    }
    return reputation.is_avoided(0);
  };
  EXPECT_TRUE(is_avoided_with(1));
  EXPECT_FALSE(is_avoided_with(40));
}

// Returns what the caller sent.
std::string shake(tls::Session& caller, tls::Session& member) {
  for (int round = 0; round < 3; ++round) {
    for (const auto& [one, other] : {std::pair(&caller, &member), std::pair(&member, &caller)}) {
      if (one->state == tls::Session::Handshake::NeedsInput) one->step();
      other->input += std::exchange(one->output, {});
    }
  }
  return member.input;
}

RC_GTEST_PROP(MemberTls, SucceedsOnlyWithASecretInCommonAndAtTheAddressCalled,
              (std::uint8_t caller_has, std::uint8_t member_has, bool is_relayed)) {
  using State = tls::Session::Handshake;
  const auto secrets_of = [](unsigned bits) {
    std::vector<std::string> secrets;
    for (unsigned bit = 0; bit < 4; ++bit) {
      if ((bits >> bit & 1) != 0) secrets.push_back(http::join("secret", bit));
    }
    return secrets;
  };
  const Address own = Address::loopback_v4().with_port(3128);
  const auto new_callee = [&] {
    return std::make_shared<Callee>(
        Callee{secrets_of(member_has), [own](const Address& called) { return called == own; }});
  };
  const auto callers = secrets_of(caller_has);
  const bool are_friends = !is_relayed && (caller_has & member_has & 15) != 0;
  for (std::size_t tried = 0; tried < callers.size(); ++tried) {
    const auto callee = new_callee();
    const tls::SessionPtr caller =
        session_to_member(callers, tried, is_relayed ? own.with_port(3129) : own, false);
    const tls::SessionPtr member = session_from_member(callee);
    const std::string recording = shake(*caller, *member);
    if (caller->state != State::Done) {
      RC_ASSERT(member->state == State::Failed && callee->caller_retries == are_friends);
      RC_ASSERT((caller->problem == kSecretUnknown) == !is_relayed);
      continue;
    }
    RC_ASSERT(are_friends && member->state == State::Done && member->resumed &&
              callee->secret == callers[tried]);
    const tls::SessionPtr replayed = session_from_member(new_callee());
    replayed->input = recording;
    replayed->step();
    RC_ASSERT(replayed->state != State::Done && !replayed->problem.empty());
    return;
  }
  RC_ASSERT(!are_friends);
}

// A holder counts from its registration until news that began after it has been told.
RC_GTEST_PROP(CopyRegister, NeverSparesTheNewsThatAHolderNeeds, ()) {
  CopyRegister copies;
  TimePoint now = Clock::now();
  std::array<int, 3> registered{};  // The step at which each key last was; 0 once it is told.
  struct Telling {
    std::size_t key;
    int began;
    CopyRegister::News news;
  };
  std::vector<Telling> under_way;
  for (int step = 1; step < 60; ++step, now += milliseconds(1)) {
    const auto key = *rc::gen::inRange<std::size_t>(0, registered.size());
    const int action = *rc::gen::element(0, 0, 1, 1, 1, 2, 2, 2, 3);
    if (action == 0) {
      copies.note_holder(std::to_string(key), now);
      registered.at(key) = step;
    } else if (action == 1) {
      under_way.push_back({key, step, copies.news_of_write(std::to_string(key))});
      RC_ASSERT(under_way.back().news.is_for_all() || registered.at(key) == 0);
    } else if (action == 2 && !under_way.empty()) {
      const Telling told = under_way.back();
      under_way.pop_back();
      copies.note_told(std::to_string(told.key), told.news);
      if (registered.at(told.key) < told.began) registered.at(told.key) = 0;
    } else if (action == 3) {
      copies.begin(now);
      RC_ASSERT(copies.news_of_write("any").known_since == now);
      registered = {};
    }
  }
  copies.note_told("0", copies.news_of_write("0"));
  RC_ASSERT(!copies.news_of_write("0").is_for_all() && !copies.news_of_write("other").is_for_all());
}

RC_GTEST_PROP(Message, KeepsAnyBytesAndRefusesWhatIsCut, (const std::string& text, std::uint64_t length)) {
  const std::string note = encode(Question{.kind = Question::Stripe, .text = text, .length = length});
  const Question read = decode_question(note).value_or(Question{});
  RC_ASSERT(read.kind == unsigned{Question::Stripe} && read.text == text && read.length == length);
  RC_ASSERT(!decode_question(Bytes(note).substr(0, length % note.size())));
}

TEST(Message, RefusesADeepNestAndIgnoresNewFields) {
  EXPECT_FALSE(decode_question(std::string(1'000'000, '\x91')));
  EXPECT_EQ(decode_reply("\x82\xa3new\x07\xa4kind\x02").value_or(Reply{}).kind, Reply::HeadOnly);
}

RC_GTEST_PROP(MemberChannel, KeepsDataAndNotesInOrderHoweverTheyArrive,
              (bool caller_trusts, bool member_trusts)) {
  sdp::Budget budget;
  Loop loop(sdp::Settings::for_client(), budget);
  std::array<int, 2> ends{};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data());
  const std::vector<std::string> secrets{"secret"};
  const tls::SessionPtr caller =
      session_to_member(secrets, 0, Address::loopback_v4().with_port(3128), caller_trusts);
  const tls::SessionPtr member = session_from_member(
      std::make_shared<Callee>(Callee{secrets, [](const Address&) { return true; }, member_trusts}));
  shake(*caller, *member);
  RC_ASSERT(has_clear_frames(*caller) == (caller_trusts && member_trusts));
  TcpChannel sending(loop, sdp::UniqueFd(ends[0]));
  TcpChannel receiving(loop, sdp::UniqueFd(ends[1]));
  MemberChannel sender(loop, sending, member);
  std::string sent;
  for (int frame = 0; frame < 10; ++frame) {
    const auto text = *rc::gen::arbitrary<std::string>();
    const bool is_note = *rc::gen::arbitrary<bool>();
    sender.sends_stripe = *rc::gen::arbitrary<bool>();
    is_note ? sender.send_note(text) : sender.send({text});
    sent += is_note ? "<" + text + ">" : text;
  }
  MemberChannel receiver(loop, receiving, caller);
  std::string shown;
  for (std::size_t before = SIZE_MAX; std::exchange(before, shown.size()) != shown.size();) {
    const Buffer room = loop.decode_scratch().first(*rc::gen::inRange<std::size_t>(1, 50));
    shown.append(room.data(), receiver.read(room));
    if (const auto note = receiver.take_note()) shown += "<" + *note + ">";
  }
  RC_ASSERT(shown == sent);
}

TEST(HashLedger, GivesOneMemberTheTurnUntilItIsOverdue) {
  using Turn = cluster::HashLedger::Turn;
  cluster::HashLedger ledger;
  const TimePoint start = Clock::now();
  const TimePoint later = start + std::chrono::minutes(1);
  EXPECT_EQ(ledger.ask("a", "1", 9, start), Turn::Yours);
  EXPECT_EQ(ledger.ask("a", "1", 9, start), Turn::Wait);
  EXPECT_EQ(ledger.ask("a", "1", 9, later), Turn::Yours);
  ledger.note_match("a", "1", 9, later);
  EXPECT_EQ(ledger.ask("a", "1", 9, later), Turn::Matched);
  EXPECT_EQ(ledger.ask("a", "2", 9, later), Turn::Yours);
  ledger.forget("a");
  EXPECT_EQ(ledger.ask("a", "2", 9, later), Turn::Yours);
}

// The bytes come in lots of any size, to buffers of any size. A reader keeps to one until it is full, or not.
std::string read_frame(ClearFrame& frame, std::size_t& arrived, std::size_t buffer_bytes, bool stays,
                       std::mt19937& random) {
  std::string given;
  std::shared_ptr<std::string> buffer;
  for (std::size_t filled = 0; !frame.is_over();) {
    if (!buffer || filled == buffer->size() || (!stays && random() % 2 == 0)) {
      buffer = std::make_shared<std::string>(buffer_bytes, '?');
      filled = 0;
    }
    arrived += random() % 100'000;
    const bool is_kept = stays || random() % 2 == 0;
    const std::size_t count = frame.read(Buffer(*buffer).subspan(filled), is_kept ? buffer : nullptr);
    given.append(*buffer, filled, count);
    filled += count;
    if (!is_kept) std::ranges::fill(*buffer, '?');
  }
  return given;
}

RC_GTEST_PROP(ClearFrame, GivesOnlyRunsThatMatchAndCopiesThemOnceIfItCan,
              (unsigned seed, bool stays, bool is_damaged)) {
  std::mt19937 random(seed);
  std::string payload(1 + (random() % (3 * ClearFrame::kRunBytes)), '\0');
  for (std::size_t at = 0; at < payload.size(); at += 101) payload[at] = static_cast<char>(random());
  std::string sent = payload;
  const std::size_t damage = is_damaged ? random() % sent.size() : sent.size();
  if (is_damaged) sent[damage] ^= 1;
  std::size_t arrived = 0;
  std::size_t taken = 0;
  ClearFrame frame([&](Buffer into) {
    const std::size_t count = sent.copy(into.data(), std::min(into.size(), arrived - taken), taken);
    taken += count;
    return count;
  });
  frame.begin(payload.size(), ClearFrame::checksums_of(payload));
  const std::string given = read_frame(
      frame, arrived, stays ? 2 * ClearFrame::kRunBytes : 1000 + (random() % 300'000), stays, random);
  RC_ASSERT(frame.is_damaged() == is_damaged);
  RC_ASSERT(given == payload.substr(0, is_damaged ? damage - (damage % ClearFrame::kRunBytes) : damage));
  if (stays) RC_ASSERT(frame.take_set_aside() == 0U);
}

}  // namespace
}  // namespace proxy::cluster
