#include <rapidcheck.h>

#include "tests/unit/proxy/fill_world.hpp"

namespace proxy::simulated {
namespace {

struct Client {
  enum End : std::uint8_t { NotYet, Whole, Left, Cut };

  TimePoint comes_at;
  TimePoint leaves_at = kNever;
  std::uint64_t position = 0;
  std::uint64_t end = 0;
  std::uint64_t each_step = 0;
  store::Stored stored;
  std::shared_ptr<Download> download;
  End ended = NotYet;
};

Client::End read_on(Client& client, World& world) {
  using View = store::Cursor::View;
  if (world.now < client.comes_at) return Client::NotYet;
  if (world.now >= client.leaves_at) return Client::Left;
  if (!client.download) {
    client.stored = world.open();
    client.download = world.plan(client.stored.entry->body, client.end);
  }
  const int version = client.stored.entry->body->validator() == "1" ? 1 : 2;
  const std::uint64_t until = client.position + client.each_step;
  View view;
  while ((view = client.stored.cursor.look(client.position, client.end)).kind == View::Ready &&
         client.position < until) {
    const Bytes right = content(version, client.position, std::min(view.end, until) - client.position);
    RC_ASSERT(right == Bytes(view.piece->data() + (client.position - view.piece_first), right.size()));
    client.position += right.size();
  }
  fill::FillPlan& plan = *client.download->plan;
  if (view.kind == View::Gap) world.run(client.download, plan.want(client.position, world.now));
  if (view.kind == View::Lost || (view.kind == View::Gap && plan.state() == fill::FillPlan::State::GivenUp))
    return Client::Cut;
  return view.kind == View::End ? Client::Whole : Client::NotYet;
}

Weather weather_of(std::mt19937_64& random) {
  const auto one_in = [&random](unsigned count) { return random() % count == 0; };
  Weather weather{.length = (4 * kMiB) + 1 + (random() % (12 * kMiB)),
                  .link_step = 20'000 + (random() % 100'000)};
  weather.each_step = one_in(2) ? weather.link_step : weather.link_step / 6;
  weather.members = one_in(2) ? 0 : 2 + (random() % 40);
  weather.ignores_ranges = one_in(6);
  weather.has_crowd = one_in(2);
  weather.fits = !one_in(5);
  // A client with no proxy would not survive both.
  if (one_in(3)) {
    weather.credential_life = Milliseconds(1500 + (random() % 3000));
  } else {
    weather.cuts = one_in(2);
  }
  if (one_in(8)) weather.changes_at = TimePoint(Milliseconds(random() % 5000));
  return weather;
}

std::vector<Client> clients_of(World& world) {
  const Weather& weather = world.weather;
  std::vector<Client> clients(1 + (world.random() % 5));
  for (Client& client : clients) {
    client.comes_at = TimePoint(Milliseconds(world.random() % 3000));
    client.end = weather.length;
    client.each_step = world.chance(30) && weather.fits ? 10'000 : 1'000'000;
    if (weather.credential_life != Duration::max()) continue;
    if (world.chance(20)) client.leaves_at = client.comes_at + Milliseconds(world.random() % 3000);
    if (world.chance(50)) client.position = world.random() % weather.length;
    if (world.chance(30))
      client.end = client.position + 1 + (world.random() % (weather.length - client.position));
  }
  return clients;
}

using Fill = InLoop;

TEST_F(Fill, EveryReaderEndsWithTheRightBytesAtLittleCostToTheOrigin) {
  budget.set_limit(std::size_t{1} << 30);
  // A failure prints the seed.
  const bool holds = rc::check([this] {
    const std::uint64_t seed = *rc::gen::noShrink(rc::gen::resize(100, rc::gen::arbitrary<std::uint64_t>()));
    std::mt19937_64 random(seed);
    World world(weather_of(random), seed, job);
    const Weather& weather = world.weather;
    RC_LOG() << weather.members << " members; cuts " << weather.cuts << ", ignores ranges "
             << weather.ignores_ranges << ", fits " << weather.fits << ", expires "
             << (weather.credential_life != Duration::max()) << '\n';
    std::vector<Client> clients = clients_of(world);
    while (std::ranges::count(clients, Client::NotYet, &Client::ended) > 0 || !world.is_idle()) {
      for (Client& client : clients) {
        if (client.ended != Client::NotYet) continue;
        client.ended = read_on(client, world);
        if (client.ended != Client::NotYet) client.stored = {};
      }
      world.step();
      RC_ASSERT(world.now < TimePoint(std::chrono::minutes(30)));
    }
    RC_ASSERT(world.uplink.connections == 0U);
    if (weather.changes_at != kNever) return;
    RC_ASSERT(std::ranges::count(clients, Client::Cut, &Client::ended) == 0);
    // Without ranges, a cut or a late reader means starting again. A lifeline may pass over what others
    // brought.
    const std::uint64_t times = weather.credential_life != Duration::max() ? 2 : 1;
    if (weather.fits && !weather.ignores_ranges)
      RC_ASSERT(world.origin_bytes <= (times * weather.length) + (2 * kMiB));
  });
  EXPECT_TRUE(holds);
}

TEST(FillPlan, AStripeThatADutyBeginsWhileALaneIsAimedIsFetchedOnce) {
  const auto body = std::make_shared<store::Body>(store::ObjectKey{"a", {"\"1\"", "", 8 * kMiB}});
  const std::vector<cluster::MemberId> ids{1};
  const std::vector<std::size_t> group{0};
  const auto members = [&](std::function<bool(std::size_t)> is_up) {
    return fill::Members{ids, 0, "a", std::move(is_up), std::chrono::seconds(2), 0, group};
  };
  Uplink uplink;
  fill::FillPlan duty(body, {.furthest = store::Source::Fetcher, .is_for_owner = true},
                      members([](std::size_t) { return true; }), uplink, {});
  fill::Lane* for_member = nullptr;
  // The client's plan asks this after it has taken the gap, and before it has chosen the origin.
  const auto begin_duty = [&](std::size_t) {
    if (for_member == nullptr) for_member = duty.want(0, {});
    return true;
  };
  fill::FillPlan reading(body, {}, members(begin_duty), uplink, {});
  const fill::Lane* for_client = reading.want(0, {});
  ASSERT_TRUE(for_client != nullptr && for_member != nullptr);
  EXPECT_FALSE(for_member->turn.is_needless);
  EXPECT_TRUE(for_client->turn.is_needless);
}

// A protected download on a member that is not the home, before it has heard of a lifeline.
class YoungDownload : public testing::Test {
 protected:
  // Every source refuses, until the lane's turn is one that `serves`. False if the lane ends first.
  bool comes_to(fill::Lane& lane, const std::function<bool(const fill::Turn&)>& serves) {
    while (!serves(lane.turn)) {
      if (!plan_.on_outcome(lane, lane.turn.member ? Outcome::Refused : Outcome::Forbidden, {})) return false;
    }
    return true;
  }

  static constexpr std::uint64_t kLength = 512 * kMiB;
  std::vector<cluster::MemberId> ids_{1, 2, 3, 4, 5, 6, 7, 8};
  std::vector<std::size_t> group_{0};
  std::size_t home_ = cluster::Placement(ids_, "a").owner(0);
  Uplink uplink_;
  fill::FillPlan plan_{std::make_shared<store::Body>(store::ObjectKey{"a", {"\"1\"", "", kLength}}),
                       {.may_expire_at = {}, .range_may_be_signed = true},
                       fill::Members{ids_, (home_ + 1) % ids_.size(), "a", [](std::size_t) { return true; },
                                     std::chrono::seconds(2), 0, group_},
                       uplink_,
                       {}};
};

TEST_F(YoungDownload, EveryRefusedStripeIsAskedOfTheHome) {
  for (std::uint64_t stripe = 1; stripe < 16; ++stripe) {
    fill::Lane* lane = plan_.want(stripe * kMiB, {});
    ASSERT_NE(lane, nullptr);
    ASSERT_TRUE(comes_to(*lane, [this](const fill::Turn& turn) {
      return turn.member == home_ && turn.role != store::Source::Origin;
    }));
    EXPECT_FALSE(lane->turn.as_it_is);
  }
}

TEST_F(YoungDownload, WithNoLifelineTheClientsOwnRequestIsTheLastTry) {
  fill::Lane* lane = plan_.want(kMiB, {});
  ASSERT_NE(lane, nullptr);
  ASSERT_TRUE(comes_to(*lane, [](const fill::Turn& turn) { return turn.as_it_is; }));
  EXPECT_FALSE(comes_to(*lane, [](const fill::Turn&) { return false; }));
  EXPECT_EQ(plan_.state(), fill::FillPlan::State::GivenUp);
}

TEST_F(YoungDownload, ItsLifelineCoversAStripeThatAnotherPlanIsBringing) {
  store::Cursor reader(plan_.body(), store::Source::Relay);
  ASSERT_EQ(reader.look(kMiB, kLength).kind, store::Cursor::View::Gap);
  plan_.retire(*plan_.want(kMiB, {}));
  store::Claim duty(plan_.body().shared_from_this(), store::Source::Origin);
  ASSERT_TRUE(duty.take_gap_at(kMiB, 2 * kMiB));
  const fill::Lane* lane = plan_.add_lane(TimePoint(2 * fill::kFirstLifelineDelay));
  ASSERT_TRUE(lane != nullptr && lane->turn.is_lifeline);
  EXPECT_EQ(lane->claim->position(), kMiB);
}

// A download with no cluster, whose credential may end at any time.
class StalledReply : public testing::Test {
 protected:
  using Stalled = fill::FillPlan::Stalled;

  fill::Lane& begin(const fill::Terms& terms = kTerms) {
    plan_.emplace(body_, terms, std::nullopt, uplink_, TimePoint{});
    return *plan_->want(kMiB, {});
  }
  Stalled stall(fill::Lane& lane, fill::Verdict answer) {
    EXPECT_TRUE(plan_->holds_stalled(lane, {}));
    return plan_->on_asked_again(lane, {answer});
  }

  static constexpr std::uint64_t kLength = 512 * kMiB;
  static constexpr fill::Terms kTerms{.stall_patience = std::chrono::seconds(5),
                                      .response_patience = std::chrono::minutes(5),
                                      .may_expire_at = {}};
  std::shared_ptr<store::Body> body_ =
      std::make_shared<store::Body>(store::ObjectKey{"a", {"\"1\"", "", kLength}});
  Uplink uplink_;
  std::optional<fill::FillPlan> plan_;
};

TEST_F(StalledReply, IsNotHeldIfNothingCanExpire) {
  fill::Terms terms = kTerms;
  terms.may_expire_at = kNever;
  fill::Lane& lane = begin(terms);
  EXPECT_FALSE(plan_->holds_stalled(lane, {}));
}

TEST_F(StalledReply, GetsTheLongestWaitOnceIfNoOtherCanBeHad) {
  fill::Lane& lane = begin();
  store::Claim too_short(body_, store::Source::Origin);
  too_short.take(0, 2 * kMiB);
  store::Claim unanswered(body_, store::Source::Origin);
  ASSERT_TRUE(unanswered.take_parked(0, kLength, {}, {}));
  EXPECT_EQ(stall(lane, fill::Verdict::Forbidden), Stalled::IsAwaited);
  EXPECT_EQ(lane.turn.patience, kTerms.response_patience);
  EXPECT_FALSE(plan_->holds_stalled(lane, {}));
}

TEST_F(StalledReply, GivesWayToALifelineThatCannotGiveWayToIt) {
  fill::Lane& lane = begin();
  store::Claim lifeline(body_, store::Source::Origin);
  ASSERT_TRUE(lifeline.take_parked(kMiB, kLength, {}, {}));
  lifeline.take(kMiB, kLength);
  lane.claim->take(kMiB, kLength);
  EXPECT_EQ(stall(lane, fill::Verdict::Refused), Stalled::GivesWay);
  EXPECT_FALSE(lifeline.is_parked());
  EXPECT_FALSE(lifeline.give_way());
}

TEST_F(StalledReply, IsAskedForAsTheClientDidIfTheRangeMayBeSigned) {
  fill::Terms terms = kTerms;
  terms.range_may_be_signed = true;
  fill::Lane& lane = begin(terms);
  EXPECT_EQ(stall(lane, fill::Verdict::Forbidden), Stalled::IsAwaited);
  EXPECT_TRUE(lane.turn.as_it_is);
  EXPECT_EQ(stall(lane, fill::Verdict::HasOurRange), Stalled::IsReplaced);
}

TEST_F(StalledReply, AnOriginThatAlwaysStallsIsAskedAFewTimes) {
  fill::Lane& lane = begin();
  for (int again = 0; again < 3; ++again)
    EXPECT_EQ(stall(lane, fill::Verdict::HasOurRange), Stalled::IsReplaced);
  EXPECT_FALSE(plan_->holds_stalled(lane, {}));
  EXPECT_FALSE(plan_->on_outcome(lane, Outcome::Broken, {}));
}

TEST(Verdict, NamesEachKindOfReply) {
  using enum fill::Verdict;
  http::Request request;
  parse_request(request, "GET http://a/file");
  const auto judged = [&request](Bytes head) {
    http::Response response;
    response.gather(http::join("HTTP/1.1 ", head, "\r\n\r\n"));
    EXPECT_FALSE(response.parse(false));
    return fill::judge({request, {"1", "", 10}, 4, 8}, response, 0);
  };
  const std::vector<std::pair<Bytes, fill::Verdict>> table{
      {"206 x\r\nETag: 1\r\nContent-Range: bytes 4-7/10", HasOurRange},
      {"206 x\r\nETag: 1\r\nContent-Range: bytes 5-7/10", Refused},
      {"206 x\r\nETag: 2\r\nContent-Range: bytes 4-7/10", OtherVersion},
      {"206 x\r\nETag: 1\r\nContent-Range: bytes 4-7/11", OtherVersion},
      {"206 x\r\nETag: 1\r\nContent-Range: bytes 4-7/10\r\nCache-Control: private", OtherVersion},
      {"200 x\r\nETag: 1\r\nContent-Length: 10", IgnoresRanges},
      {"404 x", OtherVersion},
      {"403 x", Forbidden},
      {"302 x", Refused},
      {"503 x", TryLater}};
  for (const auto& [head, verdict] : table) EXPECT_EQ(judged(head).verdict, verdict) << head;
  EXPECT_EQ(judged("429 x\r\nRetry-After: 9").pause, std::chrono::seconds(9));
  request.is_protected = true;
  EXPECT_EQ(judged("404 x").verdict, Refused);
}

}  // namespace
}  // namespace proxy::simulated
