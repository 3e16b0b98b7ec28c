#include "proxy/store/store.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <future>

#include "proxy/rfc9111/version.hpp"
#include "proxy/store/claim.hpp"
#include "tests/unit/proxy/fixtures.hpp"

namespace proxy {
namespace {

using store::Eviction;

TEST(Eviction, FreesEnoughOrNothingAndSparesWhatIsHotOrInUse) {
  EXPECT_TRUE(
      rc::check([](const std::vector<std::pair<std::uint8_t, bool>>& sizes_and_hits, std::uint16_t wanted) {
        Eviction eviction;
        std::vector<Eviction::Item> items(sizes_and_hits.size());
        const auto in_use = [](const Eviction::Item& item) { return item.bytes % 5 == 0; };
        std::size_t to_be_had = 0;
        for (std::size_t index = 0; index < items.size(); ++index) {
          const auto [size, hit] = sizes_and_hits[index];
          items[index].bytes = size;
          eviction.add(items[index]);
          if (hit) eviction.on_hit(items[index]);
          if (!hit && !in_use(items[index])) to_be_had += size;
        }
        const std::size_t needed = wanted % 4096;
        std::size_t freed = 0;
        for (const auto* victim : eviction.choose({needed, 1 << 20, false, in_use})) {
          RC_ASSERT(!victim->is_protected && !in_use(*victim));
          freed += victim->bytes;
        }
        RC_ASSERT((needed <= to_be_had ? freed >= needed : freed == 0));
      }));
}

TEST(Segments, NeverOverlapAndKeepTheBytesThatCameFirst) {
  EXPECT_TRUE(rc::check([](const std::vector<std::pair<std::uint8_t, std::uint8_t>>& runs) {
    store::Segments segments;
    std::array<std::uint64_t, 300> owners{};
    std::uint64_t owner = 0;
    for (const auto& [first, count] : runs) {
      const std::uint64_t end = first + 1 + (count % 40);
      std::uint64_t reached = first;
      for (++owner; reached < end && owners.at(reached) == 0;) owners.at(reached++) = owner;
      RC_ASSERT(segments.put({.first = first, .end = end, .checksum = owner}) == reached);
    }
    RC_ASSERT(segments.bytes() == owners.size() - std::ranges::count(owners, 0));
    for (std::size_t at = 0; at < owners.size(); ++at) {
      RC_ASSERT((segments.at(at) != nullptr ? segments.at(at)->checksum : 0) == owners.at(at));
      const std::uint64_t gap = std::find(owners.begin() + at, owners.end(), 0) - owners.begin();
      RC_ASSERT(segments.next_gap(at, owners.size()) == gap);
    }
  }));
}

TEST(Claims, MakeNearReadersWaitAndLeaveFarOnesToFetch) {
  constexpr std::uint64_t kMiB = 1 << 20;
  const auto body = std::make_shared<store::Body>(store::ObjectKey{"a", {"\"1\"", "", 100 * kMiB}});
  store::Claim first(body);
  store::Claim second(body);
  store::Claim third(body);
  first.take(0, 100 * kMiB);
  EXPECT_FALSE(second.take_gap_at(1000, 100 * kMiB));
  EXPECT_TRUE(second.take_gap_at(6 * kMiB, 100 * kMiB));
  EXPECT_TRUE(third.take_next_gap(0, 100 * kMiB));
  EXPECT_EQ(std::pair(third.position(), third.reach()), std::pair(4 * kMiB, 6 * kMiB));
}

TEST(Claims, OfOtherMembersBytesNeverHoldUpAMember) {
  const auto body = std::make_shared<store::Body>(store::ObjectKey{"a", {"\"1\"", "", 1000}});
  store::Claim from_owner(body);
  from_owner.set_source(store::Source::Owner);
  from_owner.take(0, 1000);
  EXPECT_EQ(store::Cursor(*body).look(0, 1000).kind, store::Cursor::View::Awaited);
  EXPECT_EQ(store::Cursor(*body, store::Source::Origin).look(0, 1000).kind, store::Cursor::View::Gap);
  EXPECT_TRUE(store::Claim(body, store::Source::Origin).take_gap_at(0, 1000));
}

TEST(Version, OnlyAStrongValidatorCounts) {
  const auto validator = [](Bytes fields) {
    http::Response response;
    response.gather(
        http::join("HTTP/1.1 200 OK\r\nDate: Sun, 06 Nov 1994 08:49:37 GMT\r\n", fields, "\r\n\r\n"));
    EXPECT_FALSE(response.parse(false));
    return std::string(rfc9111::strong_validator(response));
  };
  const std::string earlier = "Last-Modified: Sun, 06 Nov 1994 08:49:36 GMT";
  EXPECT_EQ(validator("ETag: \"a\""), "\"a\"");
  EXPECT_EQ(validator("ETag: 0x8D"), "0x8D");
  EXPECT_EQ(validator(earlier), earlier.substr(15));
  for (const std::string& weak :
       {earlier + "\r\nETag: W/\"a\"", earlier + "\r\nContent-Encoding: gzip", std::string("ETag: a b"),
        std::string("Last-Modified: Sun, 06 Nov 1994 08:49:37 GMT")})
    EXPECT_EQ(validator(weak), "") << weak;
}

using Fetches = InLoop;

TEST_F(Fetches, HaveOneOwnerWhoTellsTheWaitersWhy) {
  store::FetchTable table;
  auto owner = std::get<store::FetchOwner>(table.start_or_join("a"));
  auto waiter = std::get<store::FetchWaiter>(table.start_or_join("a"));
  EXPECT_TRUE(std::holds_alternative<store::FetchOwner>(table.start_or_join("b")));
  owner.settle({store::FetchOutcome::NotShareable, {}});
  const auto outcome = waiter.wait(job);
  ASSERT_TRUE(outcome.await_ready());
  EXPECT_EQ(outcome.await_resume().kind, store::FetchOutcome::NotShareable);
  EXPECT_TRUE(std::holds_alternative<store::FetchOwner>(table.start_or_join("a")));
}

TEST(Index, KnowsWhichFetchesBeganBeforeAnInvalidation) {
  store::Index index;
  const store::Ticket before = index.ticket();
  index.note_invalidation("a");
  EXPECT_TRUE(index.invalidated_since("a", before));
  EXPECT_FALSE(index.invalidated_since("b", before));
  EXPECT_FALSE(index.invalidated_since("a", index.ticket()));
}

TEST(Store, AVersionIsOneObjectWhoeverAsksForIt) {
  sdp::Budget budget;
  store::Store store(budget);
  store.set_limit(std::size_t{8} << 20);
  http::Request request;
  parse_request(request, "GET http://a/model");
  http::Response response;
  response.gather("HTTP/1.1 200 OK\r\nCache-Control: max-age=60\r\n\r\n");
  ASSERT_FALSE(response.parse(false));
  const auto open = [&](const char* validator, bool with_head) {
    store::Store::Opening opening{
        .key = {request.url.key, rfc9111::Version{validator, "", 100}.identify("")}};
    if (with_head) opening.request = &request;
    if (with_head) opening.head = std::make_shared<store::Entry>(request, response, rfc9111::Timing{}, "us");
    return store.open_or_create(opening).stored.entry->body;
  };
  const auto for_member = open("1", false);
  EXPECT_EQ(store.peek(request), nullptr) << "with no head, it answers no client";
  EXPECT_NE(open("2", false), for_member);
  EXPECT_EQ(open("1", true), for_member);
  EXPECT_EQ(open("1", false), for_member);
  EXPECT_EQ(store.peek(request)->body, for_member);
  EXPECT_EQ(store.list_memory_only("").size(), 2);
}

TEST(Store, AHitDoesNotWaitForAChangeToAnotherUrl) {
  sdp::Budget budget;
  store::Store store(budget);
  store.set_limit(std::size_t{8} << 20);
  http::Response response;
  response.gather("HTTP/1.1 200 OK\r\nCache-Control: max-age=60\r\n\r\n");
  ASSERT_FALSE(response.parse(false));
  const auto insert = [&](http::Request& request, Bytes line) {
    parse_request(request, line);
    const auto entry = std::make_shared<store::Entry>(request, response, rfc9111::Timing{}, "us");
    entry->body = std::make_shared<store::Body>(store::ObjectKey{request.url.key, {.length = 0}});
    entry->body->count_memory(std::size_t{2} << 20);
    EXPECT_TRUE(store.insert(request, entry, {}));
  };
  http::Request hot;
  http::Request other;
  insert(hot, "GET http://a/hot");
  insert(other, "GET http://a/other");
  store.find(hot);
  std::future<bool> hit;
  store.on_much_freed = [&] {  // Under the store's lock.
    hit = std::async(std::launch::async, [&] { return store.find(hot).entry != nullptr; });
    EXPECT_EQ(hit.wait_for(std::chrono::seconds(10)), std::future_status::ready);
  };
  store.invalidate(other.key());
  ASSERT_TRUE(hit.valid());
  EXPECT_TRUE(hit.get());
}

}  // namespace
}  // namespace proxy
