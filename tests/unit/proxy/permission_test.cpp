#include "proxy/permission/permission.hpp"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "proxy/permission/expiry.hpp"
#include "proxy/permission/grants.hpp"
#include "tests/unit/proxy/fixtures.hpp"

namespace proxy {
namespace {

using permission::Span;

constexpr std::uint64_t kObjectBytes = 6;

void parse_reply(http::Response& reply, const std::string& head) {
  reply.gather(head + "\r\n");
  ASSERT_FALSE(reply.parse(false));
}

Span any_span() {
  const auto first = *rc::gen::inRange<std::uint64_t>(0, kObjectBytes);
  return {first, *rc::gen::inRange(first + 1, kObjectBytes + 1)};
}

// An origin that has some version of the object, and opens some of it to this client, or none.
struct ModelOrigin {
  [[nodiscard]] bool would_give(Span span) const {
    const bool fits = wants_exact_range ? span.first == open.first && span.end == open.end
                                        : span.first >= open.first && span.end <= open.end;
    return refusal == 0 && fits;
  }
  [[nodiscard]] std::string answer(Span span) const {
    const Span clipped{std::max(span.first, open.first), std::min(span.end, open.end)};
    const Span sent = clips && clipped.first < clipped.end ? clipped : span;
    // A refusal that describes the object all the same.
    return http::join("HTTP/1.1 ", would_give(sent) ? 206 : std::max(refusal, 304), " X\r\nETag: ", tag,
                      "\r\nContent-Range: bytes ", sent.first, "-", sent.end - 1, "/", length,
                      "\r\nContent-Length: ", sent.end - sent.first, "\r\n");
  }

  int refusal = *rc::gen::element(0, 0, 0, 0, 304, 307, 401, 403, 404, 503);
  Span open = any_span();
  bool wants_exact_range = *rc::gen::arbitrary<bool>();
  bool clips = *rc::gen::arbitrary<bool>();
  std::string tag = *rc::gen::element<std::string>("\"1\"", "\"1\"", "\"1\"", "\"2\"", "W/\"1\"");
  std::uint64_t length = *rc::gen::element(kObjectBytes, kObjectBytes, kObjectBytes + 1);
};

RC_GTEST_PROP(Permission, IsGivenJustWhenTheOriginWouldSendThoseBytes, ()) {
  sites::Site site;
  site.signature_parameters.add("sig");
  site.signed_ranges = *rc::gen::element(sites::SignedRanges::Maybe, sites::SignedRanges::Always);
  http::Response stored;
  parse_reply(stored, "HTTP/1.1 200 OK\r\nETag: \"1\"\r\n");
  const permission::Version version{stored, "\"1\"", kObjectBytes};
  for (int round = 0; round < 30; ++round) {
    const ModelOrigin origin;
    const Span asked = any_span();
    http::Request request;
    parse_request(request,
                  *rc::gen::element("GET https://a.test/?sig=1", "GET https://a.test/?sig=1&Signed-Range=2"),
                  http::join("Range: bytes=", asked.first, "-", asked.end - 1, "\r\n"));
    const auto is_given = [&](Span span) {
      http::Response reply;
      parse_reply(reply, origin.answer(span));
      return permission::gives(reply, version, span);
    };
    const Span wanted = permission::wanted_span(request, version).value_or(Span{});
    const auto positions = permission::bytes_to_probe(site, request, wanted);
    const bool probed =
        !positions.empty() && std::ranges::all_of(positions, [&](auto at) { return is_given({at, at + 1}); });
    const bool deserved = origin.would_give(asked) && origin.tag == "\"1\"" && origin.length == kObjectBytes;
    RC_ASSERT((probed || is_given(wanted)) == deserved);
  }
}

RC_GTEST_PROP(Permission, AGrantIsForOneCredentialObjectAndRange, ()) {
  const auto any_request = [] {
    return std::pair(
        *rc::gen::element<std::string>("GET https://a.test/", "HEAD https://a.test/", "GET https://b.test/",
                                       "GET https://a.test/?sig=1", "GET http://a.test/"),
        *rc::gen::element<std::string>("", "Authorization: a\r\n", "Authorization: b\r\n", "Cookie: a\r\n",
                                       "X-Unknown: a\r\n", "Range: bytes=0-1\r\n", "Range: bytes=0-2\r\n"));
  };
  const auto key_of = [](const auto& parts, Bytes more) {
    http::Request request;
    parse_request(request, parts.first, http::join(parts.second, more));
    return permission::grant_key(request);
  };
  const auto one = any_request();
  const auto other = *rc::gen::arbitrary<bool>() ? one : any_request();
  RC_ASSERT((key_of(one, "") == key_of(other, "User-Agent: another\r\n")) == (one == other));
}

TEST(Permission, A304CountsOnlyWhereTheSiteSaysSo) {
  http::Response stored;
  http::Response same;
  http::Response bare;
  parse_reply(stored, "HTTP/1.1 200 OK\r\nETag: \"1\"\r\n");
  parse_reply(same, "HTTP/1.1 304 X\r\nETag: \"1\"\r\n");
  parse_reply(bare, "HTTP/1.1 304 X\r\n");
  const permission::Version version{stored, "\"1\"", kObjectBytes};
  http::Request request;
  parse_request(request, "GET https://a.test/");
  sites::Site site;
  EXPECT_FALSE(permission::may_ask_conditionally(site, request, version));
  site.checks_credentials_first = true;
  EXPECT_TRUE(permission::may_ask_conditionally(site, request, version));
  EXPECT_TRUE(permission::confirms(same, version));
  EXPECT_FALSE(permission::confirms(bare, version));
}

TEST(Expiry, IsTheEarliestThatACredentialNames) {
  constexpr std::time_t kMoment = 1'767'323'045;  // 2026-01-02 03:04:05
  EXPECT_EQ(permission::expiry_of_query("X-Amz-Date=20260102T030405Z&x-amz-expires=60"), kMoment + 60);
  EXPECT_EQ(permission::expiry_of_query("se=2026-01-02T03%3A04%3A05Z&Expires=1999999999"), kMoment);
  EXPECT_EQ(permission::expiry_of_query("Expires=soon&X-Amz-Expires=60"), std::nullopt);
  EXPECT_EQ(permission::expiry_of_token("Bearer a.eyJleHAiOjl9.c"), 9);
  EXPECT_EQ(permission::expiry_of_token("Bearer a.eyJleHAiOjk5fQ.c"), 99);
  EXPECT_EQ(permission::expiry_of_token("Bearer opaque"), std::nullopt);
}

TEST(Grants, EndOnTimeAndStayWithinTheirMemory) {
  const auto head = std::make_shared<cache::Entry>(
      cache::Entry::Saved{"HTTP/1.1 200 OK\r\nA: " + std::string(60000, 'a') + "\r\n\r\n"});
  const TimePoint start = Clock::now();
  const TimePoint end = start + std::chrono::seconds(5);
  permission::Grants grants;
  for (int number = 0; number < 1000; ++number) grants.add(std::to_string(number), {head, {}, end}, start);
  EXPECT_FALSE(grants.find("0", start).head);
  EXPECT_TRUE(grants.find("999", end - Duration(1)).head);
  EXPECT_FALSE(grants.find("999", end).head);
}

}  // namespace
}  // namespace proxy
