#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "proxy/cache/store.hpp"
#include "tests/unit/proxy/fixtures.hpp"

namespace proxy {
namespace {

using cache::Eviction;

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

using Fills = InLoop;

TEST_F(Fills, HaveOneOwnerWhoTellsTheWaitersWhy) {
  cache::FillTable table;
  auto owner = std::get<cache::FillOwner>(table.start_or_join("a"));
  auto waiter = std::get<cache::FillWaiter>(table.start_or_join("a"));
  EXPECT_TRUE(std::holds_alternative<cache::FillOwner>(table.start_or_join("b")));
  owner.settle({cache::FillOutcome::NotShareable, {}});
  const auto outcome = waiter.wait(job);
  ASSERT_TRUE(outcome.await_ready());
  EXPECT_EQ(outcome.await_resume().kind, cache::FillOutcome::NotShareable);
  EXPECT_TRUE(std::holds_alternative<cache::FillOwner>(table.start_or_join("a")));
}

TEST(Index, KnowsWhichFetchesBeganBeforeAnInvalidation) {
  cache::Index index;
  const cache::Ticket before = index.ticket();
  index.note_invalidation("a");
  EXPECT_TRUE(index.invalidated_since("a", before));
  EXPECT_FALSE(index.invalidated_since("b", before));
  EXPECT_FALSE(index.invalidated_since("a", index.ticket()));
}

}  // namespace
}  // namespace proxy
