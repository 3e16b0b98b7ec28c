#include <rapidcheck/gtest.h>

#include <nlohmann/json.hpp>
#include <random>

#include "proxy/pins/choice.hpp"
#include "proxy/pins/hub_listing.hpp"
#include "proxy/pins/stand_in.hpp"
#include "proxy/pins/verdicts.hpp"
#include "proxy/pins/xorb.hpp"
#include "tests/unit/proxy/fixtures.hpp"

namespace proxy {
namespace {

constexpr std::int64_t kPinEndMs = 1'000'000;
constexpr std::size_t kPinnedRecords = 4;

// The last is public. User 0 made the pin.
pins::Manifest pin_of_user_zero() {
  pins::Manifest manifest{.expires_ms = kPinEndMs};
  for (std::size_t index = 0; index < kPinnedRecords; ++index)
    manifest.records.push_back(
        {.key = http::join("k", index),
         .reader = index + 1 < kPinnedRecords ? pins::Identity{"c0"} : pins::Identity{},
         .status = 200});
  return manifest;
}

// The model is what the origin has said, with no thought for how the pin keeps it.
RC_GTEST_PROP(PinVerdicts, GiveNothingThatTheOriginHasNotAllowed, ()) {
  const pins::Manifest manifest = pin_of_user_zero();
  pins::Verdicts verdicts(manifest);
  std::set<std::pair<int, std::size_t>> given{{0, 0}, {0, 1}, {0, 2}};
  std::set<std::pair<int, std::size_t>> refused;
  std::vector<pins::Verdict> news;
  const auto identity_of = [](int user) { return pins::Identity{http::join("c", user)}; };
  std::int64_t now_ms = 0;
  for (int steps = *rc::gen::inRange(0, 40); steps > 0; --steps) {
    const int user = *rc::gen::inRange(0, 3);
    const auto record = *rc::gen::inRange<std::size_t>(0, kPinnedRecords - 1);
    const int status = *rc::gen::element(200, 200, 401, 403, 404, 416);
    const bool is_same_version = status == 200 && *rc::gen::arbitrary<bool>();
    now_ms += *rc::gen::element(0, 1, 20'000);
    const bool was_given = given.contains({user, record});
    if (is_same_version) given.insert({user, record});
    if (was_given && status == 200) refused.erase({user, record});
    if (was_given && status != 200 && status != 416) refused.insert({user, record});
    const pins::Hearing hearing{http::join("k", record),
                                identity_of(user),
                                status,
                                true,
                                {record},
                                std::vector(is_same_version ? 1 : 0, record)};
    for (const pins::Verdict& verdict : verdicts.judge(hearing, now_ms)) {
      verdicts.add(verdict);
      news.push_back(*pins::parse_verdict(pins::to_line(verdict)));
    }
    if (is_same_version && !verdicts.is_refused(identity_of(user))) {
      RC_ASSERT(verdicts.may_read(record, identity_of(user), now_ms));
    }
  }
  pins::Verdicts other_member(manifest);
  std::ranges::shuffle(news, std::mt19937(*rc::gen::arbitrary<unsigned>()));
  for (const pins::Verdict& verdict : news) other_member.add(verdict);
  for (int user = 0; user < 4; ++user) {
    const bool is_refused = std::ranges::count(refused, user, &std::pair<int, std::size_t>::first) > 0;
    for (std::size_t record = 0; record < kPinnedRecords; ++record) {
      const bool may = verdicts.may_read(record, identity_of(user), now_ms);
      const bool is_allowed = given.contains({user, record}) && !is_refused;
      const bool is_right = record + 1 == kPinnedRecords ? may : is_allowed || !may;
      RC_ASSERT(is_right);
      RC_ASSERT(other_member.may_read(record, identity_of(user), now_ms) == may);
      RC_ASSERT(!verdicts.may_read(record, identity_of(user), kPinEndMs));
    }
  }
}

TEST(PinVerdicts, ATokenOpensOnlyWhatItWasIssuedForAndFallsWithItsUser) {
  pins::Manifest manifest = pin_of_user_zero();
  const pins::Identity token = pins::identity_through({"c0"}, "tokens");
  manifest.records[1].reader = token;
  pins::Verdicts verdicts(manifest);
  EXPECT_TRUE(verdicts.may_read(1, token, 0));
  EXPECT_FALSE(verdicts.may_read(0, token, 0));
  EXPECT_FALSE(verdicts.may_read(1, pins::identity_through({"c0"}, "other tokens"), 0));
  EXPECT_TRUE(verdicts.judge({"elsewhere", token, 401, true}, 0).empty());
  for (const pins::Verdict& verdict : verdicts.judge({"elsewhere", {"c0"}, 401, true}, 0))
    verdicts.add(verdict);
  EXPECT_FALSE(verdicts.may_read(1, token, 0));
  EXPECT_TRUE(verdicts.judge({"k0", {"c0"}, 200, false, {0}}, 1).empty()) << "a remembered yes lifts nothing";
}

RC_GTEST_PROP(StandIn, HoldsForOnePinKeySecretAndHour, ()) {
  const pins::Identity holder{"c0-1", "u2"};
  const std::string text =
      pins::fill_blanks(pins::blank_for("key"), {{"other", {}, 100}, {"pin", holder, 100}}, "secret");
  RC_ASSERT(pins::read_stand_in(text, "pin", "key", {"newer", "secret"}, 99)->holder == holder);
  RC_ASSERT(!pins::read_stand_in(text, "pin", "key", {"secret"}, 100));
  RC_ASSERT(!pins::read_stand_in(text, "pin", "", {"secret"}, 99));
  RC_ASSERT(!pins::read_stand_in(text, "third", "key", {"secret"}, 99));
  RC_ASSERT(!pins::read_stand_in(text, "pin", "key", {"wrong"}, 99));
  std::string changed = text;
  changed[*rc::gen::inRange(text.rfind('_') + 1, text.size())] ^= *rc::gen::inRange<char>(1, 127);
  RC_ASSERT(!pins::read_stand_in(changed, "pin", "key", {"secret"}, 99));
}

TEST(Blanker, LeavesNoSecretInAnySpelling) {
  sites::Sites sites(1);
  sites[0].add_host("cdn.test");
  sites[0].signature_parameters.add("s");
  http::Request request;
  parse_request(request, "GET https://cdn.test/list", "Authorization: Bearer SECRET-of-the-user\r\n");
  const pins::Asking asking(sites, request, false);
  for (const Bytes text :
       {R"({"url": "https:\/\/cdn.test\/a?x=1\u0026s=SECRET"})",
        R"(<a href="https://cdn.test/a?x=1&amp;s=SECRET#sha256=1">)", R"(<a href='/a?s=SECRET'>)",
        "https://any.test/a?X-Amz-Signature=SECRET0123456789abcdef", "https://me:SECRET@cdn.test/a",
        R"({"access_token": "SECRET", "refresh_token": "SECRET2"})", "you are SECRET-of-the-user"}) {
    pins::Blanker blanker(sites, request.url, asking.credentials);
    EXPECT_EQ(blanker.document(text, false).find("SECRET"), std::string::npos) << text;
    EXPECT_TRUE(blanker.has_blanked) << text;
  }
  pins::Blanker blanker(sites, request.url, asking.credentials);
  for (const Bytes text :
       {R"({"eos_token":  "</s>", "see": "https:\/\/any.test\/?q=1"})", "https://cdn.test/a?x=1&amp;y=2"})
    EXPECT_EQ(blanker.document(text, false), text);
  http::Response reply;
  reply.gather(
      "HTTP/1.1 302 Found\r\nLocation: https://any.test/a?odd=SECRET\r\nSet-Cookie: "
      "a=SECRET\r\nX-Access-Token: SECRET\r\n"
      "Link: <https://cdn.test/b?s=SECRET>; rel=next\r\n\r\n");
  ASSERT_FALSE(reply.parse(true));
  EXPECT_EQ(blanker.head(reply, false).find("SECRET"), std::string::npos);
}

TEST(HubListing, DescribesOnlyAXetFileWhoseHashesItShows) {
  const std::string commit(40, 'c');
  const auto file = pins::HubFile::named_by("/datasets/org/set/resolve/" + commit + "/a%20b/c.bin")
                        .value_or(pins::HubFile{});
  EXPECT_EQ(file.listing(), "/api/datasets/org/set/tree/" + commit);
  EXPECT_FALSE(pins::HubFile::named_by("/org/model/resolve/main/c.bin"));
  const auto size_by = [&file](const std::string& xet_hash) {
    const nlohmann::json entry{
        {"path", "a b/c.bin"}, {"xetHash", xet_hash}, {"lfs", {{"oid", std::string(64, 'a')}, {"size", 7}}}};
    return file.described_by(nlohmann::json::array({{{"path", "other"}}, entry}).dump(), "")
        .value_or(pins::HubFile::Description{})
        .size;
  };
  EXPECT_EQ(size_by(std::string(64, 'b')), 7);
  EXPECT_EQ(size_by(std::string(64, '*')), 0);
  EXPECT_EQ(size_by("b\r\nSet-Cookie: a=b"), 0);
  for (const Bytes page : {"", "[1]", "{}", R"([{"path": "a b/c.bin"}])"})
    EXPECT_FALSE(file.described_by(page, ""));
}

TEST(HubListing, OffersXetOnlyForWhatIsHeld) {
  const std::string held(64, 'a');
  const std::string lacking(64, 'b');
  const auto without = [&](const std::string& text) {
    return pins::without_empty_offers(text, [&](Bytes hash) { return hash == held; });
  };
  EXPECT_EQ(without("HTTP/1.1 302 Found\r\nx-xet-hash: " + lacking + "\r\nA: b\r\n\r\n"),
            "HTTP/1.1 302 Found\r\nA: b\r\n\r\n");
  EXPECT_EQ(without(R"([{"xetHash":")" + lacking + R"("},{"xetHash": ")" + held + R"("}])"),
            R"([{"xetHash":null},{"xetHash": ")" + held + R"("}])");
}

std::string plain_chunk(Bytes text) {
  const std::string size{static_cast<char>(text.size()), 0, 0};
  return http::join(Bytes("\0", 1), size, Bytes("\0", 1), size, text);
}

// Its one source has the xorb's chunks from the second on. Each read gives a byte.
std::string assembled(const std::string& source, const nlohmann::json& terms, int skipped,
                      std::size_t count) {
  const nlohmann::json chunks{{"start", 1}, {"end", 4}};
  const nlohmann::json bytes{{"start", 100}, {"end", 99 + source.size()}};
  nlohmann::json list{{"offset_into_first_range", skipped}};
  list["fetch_info"]["x"].push_back({{"url", "u"}, {"range", chunks}, {"url_range", bytes}});
  for (const auto& term : terms)
    list["terms"].push_back({{"hash", "x"}, {"range", {{"start", term[0]}, {"end", term[1]}}}});
  std::optional<pins::XetPlan> plan = pins::plan_of(list.dump());
  if (!plan) return "no plan";
  const auto read = [&source](std::size_t, std::uint64_t offset) { return Bytes(&source.at(offset), 1); };
  try {
    return pins::XetFile(std::move(*plan), count, read).next();
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

TEST(XetFile, TakesChunksInTheOrderOfItsTerms) {
  const std::string source = plain_chunk("one") + plain_chunk("two") + plain_chunk("three");
  EXPECT_EQ(assembled(source, {{3, 4}, {1, 3}, {2, 4}}, 1, 16), "hreeonetwotwothr");
  EXPECT_EQ(assembled(source, {{1, 2}, {0, 2}}, 0, 3), "no plan");
  EXPECT_EQ(assembled(source, {{1, 2}, {2, 3}}, 0, 7), "the xorbs hold less than the file");
  EXPECT_EQ(assembled(source.substr(0, source.size() - 1), {{1, 2}, {3, 4}}, 0, 8),
            "a xorb ends within a chunk");
  for (const auto& [at, cause] : {std::pair(0, "a xorb is of an unknown kind"),
                                  {4, "a xorb's chunk cannot be decompressed"},
                                  {5, "a xorb's chunk is not of the size that it states"}}) {
    std::string damaged = source;
    damaged[at] = 1;
    EXPECT_EQ(assembled(damaged, {{1, 2}, {2, 3}}, 0, 6), cause);
  }
}

// A file of chunks of 10 bytes, three to a xorb.
std::string xet_list_of(std::uint64_t length, std::uint64_t first, std::uint64_t end) {
  if (first >= length) return "";
  nlohmann::json list{{"offset_into_first_range", first % 10}};
  for (std::uint64_t chunk = first / 10, last = (std::min(end, length) - 1) / 10; chunk <= last;) {
    const std::uint64_t stop = std::min(last + 1, (chunk / 3 * 3) + 3);
    const std::string xorb = std::to_string(chunk / 3);
    list["terms"].push_back({{"hash", xorb},
                             {"unpacked_length", (stop - chunk) * 10},
                             {"range", {{"start", chunk}, {"end", stop}}}});
    list["xorbs"][xorb].push_back({{"start", chunk}, {"end", stop}});
    chunk = stop;
  }
  return list.dump();
}

RC_GTEST_PROP(XetList, AnyRangeNamesItsOwnBytesAndARecordedSource, ()) {
  const auto length = 10 * *rc::gen::inRange<std::uint64_t>(1, 20);
  std::list<std::string> ranges;
  std::vector<pins::XetList> recorded;
  for (std::uint64_t first = 0, end = 0; first <= length; first = end) {
    end = first + *rc::gen::inRange<std::uint64_t>(1, 70);
    recorded.push_back(
        {ranges.emplace_back(http::join("bytes=", first, "-", end - 1)), xet_list_of(length, first, end)});
  }
  const auto first = *rc::gen::inRange<std::uint64_t>(0, length + 5);
  const auto end = first + *rc::gen::inRange<std::uint64_t>(1, 100);
  const auto made = pins::xet_list_for(http::join("bytes=", first, "-", end - 1), recorded);
  RC_ASSERT(made && made->empty() == (first >= length));
  if (made->empty()) return;
  const auto list = nlohmann::json::parse(*made);
  std::uint64_t position = first - list.at("offset_into_first_range").get<std::uint64_t>();
  for (const auto& term : list.at("terms")) {
    const auto& range = term.at("range");
    RC_ASSERT(range.at("start").get<std::uint64_t>() * 10 == position);
    position += term.at("unpacked_length").get<std::uint64_t>();
    RC_ASSERT(range.at("end").get<std::uint64_t>() * 10 == position);
    const auto has_it = [&range](const auto& source) {
      return source.at("start") <= range.at("start") && source.at("end") >= range.at("end");
    };
    const auto& sources = list.at("xorbs").at(term.at("hash").get<std::string>());
    RC_ASSERT(std::any_of(sources.begin(), sources.end(), has_it));
  }
  RC_ASSERT(position >= std::min(end, length));
}

TEST(XetList, AGapIsNotTakenForTheEnd) {
  EXPECT_FALSE(pins::xet_list_for(
      "bytes=0-99", {{"bytes=0-19", xet_list_of(100, 0, 20)}, {"bytes=50-199", xet_list_of(100, 50, 200)}}));
}

}  // namespace
}  // namespace proxy
