#include "proxy/fill/connection_count.hpp"

#include <gtest/gtest.h>

#include <vector>

namespace proxy {
namespace {

// The count in each second of a minute. Rates are in bytes a second.
std::vector<std::size_t> counts(std::uint64_t each, std::uint64_t path, std::uint64_t bytes_left,
                                int silent_second = -1, std::size_t others = 0) {
  TimePoint now;
  Uplink uplink;
  fill::ConnectionCount count(now, 8, uplink);
  std::vector<std::size_t> seen;
  for (int second = 0; second < 60; ++second) {
    seen.push_back(count.wanted());
    uplink.connections = count.wanted() + others;
    const std::uint64_t all = second == silent_second ? 0 : std::min(uplink.connections * each, path);
    uplink.bytes += all;
    count.on_bytes(all * count.wanted() / uplink.connections);
    count.update(now += std::chrono::seconds(1), {}, bytes_left);
  }
  return seen;
}

TEST(ConnectionCount, GrowsOnlyWhileThatPays) {
  EXPECT_EQ(counts(100, 10'000, 1'000'000).back(), 8);
  EXPECT_EQ(counts(100, 400, 1'000'000).back(), 4);
  EXPECT_EQ(counts(100, 100, 1'000'000).back(), 1);
  EXPECT_EQ(counts(100, 10'000, 150).back(), 1);
}

TEST(ConnectionCount, AHiccupInATrialOnlyDelaysTheGrowth) {
  for (int second = 0; second < 5; ++second) EXPECT_EQ(counts(100, 10'000, 1'000'000, second).at(6), 8);
}

TEST(ConnectionCount, SoDoesARefusal) {
  TimePoint now;
  Uplink uplink;
  fill::ConnectionCount count(now, 8, uplink);
  for (int second = 0; second < 10; ++second) {
    if (second == 1) count.on_refusal(now);
    count.on_bytes(count.wanted() * 100);
    uplink.bytes += count.wanted() * 100;
    count.update(now += std::chrono::seconds(1), {}, 1'000'000);
  }
  EXPECT_EQ(count.wanted(), 8);
}

TEST(ConnectionCount, WhatIsTakenFromOtherDownloadsIsNoGain) {
  EXPECT_EQ(counts(1000, 1000, 1'000'000, -1, 5).back(), 1);
  EXPECT_EQ(counts(100, 10'000, 1'000'000, -1, 5).back(), 8);
  EXPECT_EQ(std::ranges::max(counts(1000, 1000, 1'000'000, -1, 63)), 1);
}

TEST(ConnectionCount, TrialsThatDoNotPayBecomeRare) {
  EXPECT_EQ(std::ranges::count(counts(100, 100, 1'000'000), 2), 4);
}

}  // namespace
}  // namespace proxy
