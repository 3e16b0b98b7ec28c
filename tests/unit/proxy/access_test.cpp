#include <gtest/gtest.h>
#include <rapidcheck.h>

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

TEST(NetworkSet, ARangeHoldsExactlyItsAddresses) {
  EXPECT_TRUE(rc::check([] {
    const int first = *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(0, 600));
    const int last = *rc::gen::inRange(first, 600);
    const int host_bits = *rc::gen::inRange(0, 4);
    const auto text = [](int number) {
      return "10.0." + std::to_string(number / 256) + "." + std::to_string(number % 256);
    };
    access::NetworkSet set;
    RC_ASSERT(
        set.add(text(first) + "-" + text(last) + "/255.255.255." + std::to_string(256 - (1 << host_bits))));
    for (int number = 0; number < 620; ++number) {
      const bool inside =
          first >> host_bits <= number >> host_bits && number >> host_bits <= last >> host_bits;
      RC_ASSERT(set.contains(Address::parse_ip(text(number)).value_or(Address{})) == inside);
    }
  }));
}

TEST(NetworkSet, TakesTheWidestRangeAndRefusesWhatIsNone) {
  access::NetworkSet set;
  for (const char* text : {"10.0.0.9-10.0.0.1", "10.0.0.1-::1", "10.0.0.0/255.0.255.0", "10.0.0.0/33",
                           "::/255.0.0.0", "10.0.0.1-", "/8"})
    EXPECT_FALSE(set.add(text)) << text;
  EXPECT_TRUE(set.add("::1-ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"));
  EXPECT_TRUE(set.contains(Address::loopback_v4()));
  EXPECT_FALSE(set.contains(Address{}));
}

}  // namespace
}  // namespace proxy
