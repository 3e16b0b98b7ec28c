#include <gtest/gtest.h>

#include "proxy/server/admission.hpp"

namespace proxy {
namespace {

TEST(Admission, NamesTheLimitAndARefusalCostsNothing) {
  sdp::Budget budget(1 << 20);
  Admission admission(budget);
  Config config;
  config.server.connections_max = 2;
  config.server.connections_per_client_max = 1;
  const auto client = [](const char* text) { return Address::parse_ip(text).value_or(Address{}); };
  EXPECT_FALSE(admission.enter(config, client("10.0.0.1"), true));
  EXPECT_EQ(admission.enter(config, client("10.0.0.1"), true), Refusal::PerClientMax);
  EXPECT_FALSE(admission.enter(config, client("10.0.0.2"), true));
  EXPECT_EQ(admission.enter(config, client("10.0.0.3"), true), Refusal::ConnectionsMax);
  admission.leave(client("10.0.0.1"), true);
  admission.leave(client("10.0.0.2"), true);
  EXPECT_EQ(admission.open(), 0U);
  EXPECT_TRUE(budget.reserve(1 << 20));
}

}  // namespace
}  // namespace proxy
