#include <gtest/gtest.h>

#include "proxy/access/policy.hpp"

namespace proxy {
namespace {

// The guards are tested on the decision: nothing here opens a socket to these addresses.
access::Verdict::Kind decide(const access::Policy& policy, const char* client, const char* destination,
                             Bytes method = "GET") {
  return policy
      .decide({Address::parse_ip(client).value_or(Address{}),
               method,
               "name.test",
               80,
               Address::parse_ip(destination),
               {},
               {}})
      .kind;
}

TEST(Policy, DefaultsAreSafe) {
  using access::Verdict;
  const access::Policy policy;
  EXPECT_EQ(decide(policy, "10.250.1.2", "198.18.0.1"), Verdict::Allow);
  EXPECT_EQ(decide(policy, "198.18.0.2", "198.18.0.1"), Verdict::Deny);
  EXPECT_EQ(decide(policy, "10.250.1.2", "198.18.0.1", "CONNECT"), Verdict::Deny);
  EXPECT_EQ(decide(policy, "10.250.1.2", "198.18.0.1", "PURGE"), Verdict::Deny);
  for (const char* link_local : {"169.254.7.7", "::ffff:169.254.7.7", "fe80::7"})
    EXPECT_EQ(decide(policy, "127.0.0.1", link_local), Verdict::Deny) << link_local;
  for (const char* loopback : {"127.0.0.1", "127.9.9.9", "::1", "0.0.0.0", "::", "::ffff:127.0.0.1"}) {
    EXPECT_EQ(decide(policy, "10.250.1.2", loopback), Verdict::Deny) << loopback;
    EXPECT_EQ(decide(policy, "127.0.0.1", loopback), Verdict::Allow) << loopback;
  }
}

TEST(Policy, OnlyARuleThatNamesTheNetworkLiftsAGuard) {
  access::Policy policy;
  policy.rules.push_back({"anything", true, {}});
  EXPECT_EQ(decide(policy, "10.250.1.2", "127.0.0.1"), access::Verdict::Deny);
  policy.rules[0].conditions.destinations.emplace().add("127.0.0.0/8");
  EXPECT_EQ(decide(policy, "10.250.1.2", "127.0.0.1"), access::Verdict::Allow);
  EXPECT_EQ(decide(policy, "10.250.1.2", "not resolved"), access::Verdict::NeedsAddress);
}

}  // namespace
}  // namespace proxy
