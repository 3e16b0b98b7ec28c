#include "proxy/permission/permission.hpp"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "proxy/http/base64.hpp"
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

std::string range_of(Span span) { return http::join("bytes=", span.first, "-", span.end - 1); }

std::string policy_for(Bytes conditions) {
  std::string encoded = http::encode_base64(
      http::join(R"({"Statement":[{"Resource":"?>>???","Condition":{)", conditions, "}}]}"));
  for (char& c : encoded) c = c == '+' ? '-' : c == '/' ? '~' : c == '=' ? '_' : c;
  return "Policy=" + encoded;
}

std::string policy_for_range(Bytes range) {
  return policy_for(http::join(R"("ByteRange":{"ExpectedHeader":")", range, "\"}"));
}

// An origin that has some version of the object, opens some of it to this client or none, and has its own
// ideas about HTTP.
struct ModelOrigin {
  struct Asked {
    std::optional<Span> range;
    Bytes if_range;
    Bytes if_none_match;
  };

  [[nodiscard]] std::string answer(const Asked& asked) const {
    const bool is_ranged = asked.range && !ignores_ranges &&
                           (asked.if_range.empty() || asked.if_range == tag || ignores_if_range);
    Span sent = is_ranged ? *asked.range : Span{0, length};
    const Span clipped{std::max(sent.first, open.first), std::min(sent.end, open.end)};
    const bool is_clipped = clips && clipped.first < clipped.end && clipped != sent;
    if (is_clipped) sent = clipped;
    const bool is_accepted = refusal == 0 && (wants_exact_range ? sent == open : open.holds(sent));
    // A tag that is used again for another length can be found out only from a reply that shows the length.
    const bool is_unchanged = asked.if_none_match == tag && length == kObjectBytes &&
                              (is_accepted ? !is_clipped : looks_at_tags_first);
    // A refusal describes the object all the same.
    const int status = is_unchanged              ? 304
                       : !is_accepted            ? (refusal == 0 ? 403 : refusal)
                       : is_ranged || is_clipped ? 206
                                                 : 200;
    return http::join("HTTP/1.1 ", status, " X\r\nETag: ", tag, "\r\nContent-Range: bytes ", sent.first, "-",
                      sent.end - 1, "/", length, "\r\nContent-Length: ", sent.end - sent.first, "\r\n");
  }

  int refusal = *rc::gen::element(0, 0, 0, 0, 0, 0, 304, 307, 401, 403, 404, 503);
  Span open = *rc::gen::arbitrary<bool>() ? any_span() : Span{0, kObjectBytes};
  bool wants_exact_range = *rc::gen::element(false, false, true);
  bool clips = *rc::gen::element(false, false, true);
  bool ignores_ranges = *rc::gen::element(false, false, false, true);
  bool ignores_if_range = *rc::gen::arbitrary<bool>();
  bool looks_at_tags_first = *rc::gen::arbitrary<bool>();
  std::string tag = *rc::gen::element<std::string>("\"1\"", "\"1\"", "\"1\"", "\"2\"", "W/\"1\"");
  std::uint64_t length = *rc::gen::element(kObjectBytes, kObjectBytes, kObjectBytes, kObjectBytes + 1);
};

// The steps of a protected request. Unset if no stored byte goes out.
std::optional<rfc9111::Slice> slice_from_store(const sites::Site& site, const http::Request& request,
                                               ModelOrigin::Asked asked, const permission::Version& version,
                                               const ModelOrigin& origin) {
  using permission::Verdict;
  if (const auto probe = permission::probe_for(site, request, version)) {
    Verdict verdict = Verdict::Yes;
    for (const std::uint64_t position : probe->positions) {
      http::Response reply;
      parse_reply(reply, origin.answer({Span{position, position + 1}}));
      if (verdict == Verdict::Yes) verdict = permission::judge(*probe, position, reply, version);
    }
    if (verdict == Verdict::Refused) return std::nullopt;
    if (verdict != Verdict::Unsettled) return probe->slice;
  }
  const auto if_unchanged = permission::slice_for_a_304(site, request, version);
  if (if_unchanged) asked.if_none_match = version.validator;
  http::Response reply;
  parse_reply(reply, origin.answer(asked));
  if (if_unchanged && permission::confirms(reply, version)) return if_unchanged;
  if (!permission::may_keep(site, request, reply) || !permission::is_of_version(reply, version))
    return std::nullopt;
  return permission::slice_given(request, reply);
}

RC_GTEST_PROP(Permission, NoByteGoesOutsideTheSpanThatTheOriginAccepts, ()) {
  http::Response stored;
  parse_reply(stored, "HTTP/1.1 200 OK\r\nETag: \"1\"\r\n");
  const permission::Version version{stored, "\"1\"", kObjectBytes};
  for (int round = 0; round < 100; ++round) {
    const ModelOrigin origin;
    // A site may count on a limit being named only if it is.
    const std::string query = *rc::gen::element<std::string>(
        "sig=1", "sig=1&SignedHeaders=host%3Brange", "sig=1&" + policy_for_range(range_of(origin.open)));
    sites::Site site;
    site.signed_ranges = query == "sig=1"
                             ? *rc::gen::element(sites::SignedRanges::Maybe, sites::SignedRanges::Always)
                             : sites::SignedRanges::WhenNamed;
    site.checks_credentials_first = !origin.looks_at_tags_first && origin.refusal != 304;
    const ModelOrigin::Asked asked{
        *rc::gen::element(true, true, false) ? std::optional(any_span()) : std::nullopt,
        *rc::gen::element<Bytes>("", "", "\"1\"", "\"other\""),
        *rc::gen::element<Bytes>("", "", "\"1\"", "\"other\"")};
    std::string fields;
    if (asked.range) http::append(fields, "Range: ", range_of(*asked.range), "\r\n");
    if (!asked.if_range.empty()) http::append(fields, "If-Range: ", asked.if_range, "\r\n");
    if (!asked.if_none_match.empty()) http::append(fields, "If-None-Match: ", asked.if_none_match, "\r\n");
    http::Request request;
    parse_request(request, "GET https://a.test/?" + query, fields);

    const auto slice = slice_from_store(site, request, asked, version, origin);
    const bool is_same_version = origin.tag == "\"1\"" && origin.length == kObjectBytes;
    if (slice) {
      RC_ASSERT(origin.refusal == 0 && is_same_version);
      RC_ASSERT(origin.open.holds({slice->first, slice->first + slice->count}));
    }
    http::Response direct;
    parse_reply(direct, origin.answer(asked));
    const bool is_plain = !origin.wants_exact_range && !origin.clips && !origin.ignores_if_range;
    if (is_plain && is_same_version && direct.status / 100 == 2) RC_ASSERT(slice.has_value());
  }
}

TEST(Policy, OpensOnlyWhatItCanBeReadToOpen) {
  using permission::spans_of_policy;
  const std::vector<Span> all{{0, UINT64_MAX}};
  const std::string narrow = policy_for_range("bytes=5-9,20-29");
  const std::string wide = policy_for(R"("DateLessThan":{"EpochTime":1})");
  EXPECT_EQ(spans_of_policy("a=1"), all);
  EXPECT_EQ(spans_of_policy("a=1&" + wide), all);
  EXPECT_EQ(spans_of_policy(narrow + "&b=2"), (std::vector<Span>{{5, 10}, {20, 30}}));
  for (const std::string& query :
       {wide + "&" + narrow, wide + "&%50" + narrow.substr(1), "a=;" + narrow + "&" + wide,
        "p" + wide.substr(1), std::string("Policy=garbage"), policy_for_range("bytes=5-"),
        policy_for(R"("NewLimit":{})"), policy_for(R"("ByteRange":{"ExpectedHeader":5})")})
    EXPECT_TRUE(spans_of_policy(query).empty()) << query;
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
  EXPECT_FALSE(permission::slice_for_a_304(site, request, version));
  site.checks_credentials_first = true;
  EXPECT_TRUE(permission::slice_for_a_304(site, request, version));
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
  const auto head = std::make_shared<store::Entry>(
      store::Entry::Saved{"HTTP/1.1 200 OK\r\nA: " + std::string(60000, 'a') + "\r\n\r\n"});
  const TimePoint start = Clock::now();
  const TimePoint end = start + std::chrono::seconds(5);
  permission::Grants grants;
  for (int number = 0; number < 1000; ++number)
    grants.add(std::to_string(number), {head, {}, {}, start, end}, start);
  EXPECT_FALSE(grants.find("0", start, true, start).head);
  EXPECT_TRUE(grants.find("999", start, true, end - Duration(1)).head);
  EXPECT_FALSE(grants.find("999", start, true, end).head);
  EXPECT_FALSE(grants.find("999", start, false, start).head);
  EXPECT_TRUE(grants.find("999", start - Duration(1), false, end).head) << "it arrived before the question";
}

}  // namespace
}  // namespace proxy
