#include "proxy/exchange/connection_count.hpp"

#include <gtest/gtest.h>

namespace proxy {
namespace {

// Rates are in bytes a second.
std::size_t settled_count(std::uint64_t each, std::uint64_t path, std::uint64_t bytes_left) {
  TimePoint now;
  exchange::ConnectionCount count(now, 8);
  for (int second = 0; second < 20; ++second) {
    count.on_bytes(std::min(count.wanted() * each, path));
    count.update(now += std::chrono::seconds(1), {}, bytes_left);
  }
  return count.wanted();
}

TEST(ConnectionCount, GrowsOnlyWhileThatPays) {
  EXPECT_EQ(settled_count(100, 10'000, 1'000'000), 8);
  EXPECT_EQ(settled_count(100, 400, 1'000'000), 4);
  EXPECT_EQ(settled_count(100, 100, 1'000'000), 1);
  EXPECT_EQ(settled_count(100, 10'000, 150), 1);
}

}  // namespace
}  // namespace proxy
