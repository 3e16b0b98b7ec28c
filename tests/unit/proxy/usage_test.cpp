#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "proxy/http/text.hpp"
#include "proxy/usage/book.hpp"

namespace proxy {
namespace {

RC_GTEST_PROP(Savings, AddUpToWhatWasDeliveredBeyondWhatWasFetched, ()) {
  std::array<usage::Savings, 3> members;
  usage::Amounts all;
  std::uint64_t saved = 0;
  for (int steps = *rc::gen::inRange(0, 30); steps > 0; --steps) {
    const usage::Amounts more{*rc::gen::inRange<std::uint64_t>(0, 100),
                              *rc::gen::inRange<std::uint64_t>(0, 100)};
    usage::Savings& member = members.at(*rc::gen::inRange<std::size_t>(0, members.size()));
    member.note(more, TimePoint{});
    all += more;
    saved += members[0].settle(member.take_due(TimePoint{}));
    RC_ASSERT(saved + all.fetched == all.delivered + members[0].owed());
  }
}

TEST(Savings, ADeliveryWaitsForNewsOfItsFetch) {
  usage::Savings savings;
  const TimePoint now = Clock::now();
  savings.note({100, 0}, now);
  EXPECT_TRUE(savings.take_due(now - Duration(1)).is_empty());
  savings.note({0, 100}, now + Duration(1));
  EXPECT_EQ(savings.settle(savings.take_due(now)), 0U);
}

TEST(Book, KeepsEveryByteInABoundedNumberOfRows) {
  constexpr std::size_t kAccounts = 9000;
  usage::Book book;
  for (std::size_t index = 0; index < kAccounts; ++index) {
    book.add({{{http::join("user", index < 3000 ? 0 : index), http::join("site", index)}, {2, 1}}},
             Clock::now());
    if (index % 1000 == 0) book.save();
  }
  for (const bool by_site : {false, true}) {
    const auto totals = book.totals({2, by_site});
    usage::Amounts all;
    for (const auto& [name, amounts] : totals) all += amounts;
    EXPECT_EQ(all.delivered, 2 * kAccounts);
    EXPECT_LE(totals.size(), usage::Book::kRowsWithSitesMax + 2);
  }
  EXPECT_EQ(book.totals({2, false, "user0"}).at("user0").fetched, 3000U)
      << "many sites do not hide their user";
}

}  // namespace
}  // namespace proxy
