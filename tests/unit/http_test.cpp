#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "proxy/access/policy.hpp"
#include "proxy/http/chunked.hpp"
#include "proxy/http/date.hpp"
#include "proxy/http/request.hpp"

namespace proxy {
namespace {

TEST(Chunked, DecodesTheSameHoweverItIsCut) {
  EXPECT_TRUE(rc::check([](const std::vector<std::string>& chunks) {
    std::string coded;
    std::string wanted;
    for (const std::string& chunk : chunks) {
      if (chunk.empty()) continue;
      http::append_number(coded, chunk.size(), 16);
      http::append(coded, ";a=b\r\n", chunk, "\r\n");
      wanted += chunk;
    }
    coded += "0\r\nSum: 1\r\nContent-Length: 9\r\n\r\nnext";
    http::ChunkDecoder decoder;
    std::string got;
    Bytes rest = coded;
    while (!decoder.done() && decoder.problem() == nullptr) {
      Bytes piece = rest.substr(0, *rc::gen::inRange<std::size_t>(1, 20));
      got += decoder.decode(piece);
      rest = {piece.begin(), rest.end()};
    }
    RC_ASSERT(got == wanted);
    RC_ASSERT(std::string(decoder.trailers()) == "Sum: 1\r\n");
    RC_ASSERT(std::string(rest) == "next");
  }));
}

TEST(Request, GathersTheSameHoweverItIsCut) {
  EXPECT_TRUE(rc::check([] {
    const std::string text =
        "\r\nPUT http://Example.ORG./a?b HTTP/1.1\r\nContent-Length: 4\r\nX:\r\n\r\nbody";
    http::Request request;
    Bytes rest = text;
    while (!request.complete()) {
      RC_ASSERT(!request.check_start());
      rest.remove_prefix(request.gather(rest.substr(0, *rc::gen::inRange<std::size_t>(1, 30))));
    }
    RC_ASSERT(!request.parse() && !request.parse_url());
    RC_ASSERT(request.url.key == "http://example.org:80/a?b");
    RC_ASSERT(request.framing.length == 4U);
    RC_ASSERT(std::string(rest) == "body");
  }));
}

TEST(Date, ReadsAllThreeFormsAndItsOwn) {
  for (const char* text :
       {"Sun, 06 Nov 1994 08:49:37 GMT", "Sunday, 06-Nov-94 08:49:37 GMT", "Sun Nov  6 08:49:37 1994"}) {
    EXPECT_EQ(http::parse_date(text), 784111777) << text;
  }
  for (const char* text : {"0", "", "Sun, 6 Nov 1994 08:49:37 GMT", "Sun, 06 Nov 1994 08:49:37 UTC"})
    EXPECT_FALSE(http::parse_date(text)) << text;
  EXPECT_TRUE(rc::check(
      [](std::uint32_t time) { RC_ASSERT(http::parse_date(http::format_date(time)) == std::time_t{time}); }));
}

// The guards are tested on the decision: nothing here opens a socket to these addresses.
access::Verdict::Kind decide(const access::Policy& policy, const char* client, const char* destination,
                             Bytes method = "GET") {
  return policy
      .decide({Address::parse_ip(client).value_or(Address{}),
               method,
               "name.test",
               80,
               Address::parse_ip(destination),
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
