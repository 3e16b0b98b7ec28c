#include <gtest/gtest.h>
#include <rapidcheck.h>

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
    RC_ASSERT(request.url.key == "http://example.org.:80/a?b");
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

TEST(Request, ABareCarriageReturnAnywhereInAHeadIsRefused) {
  const std::string clean = "GET http://a.test/ HTTP/1.1\r\nName: value\r\nEmpty:\r\n\r\n";
  for (std::size_t place = 1; place + 2 < clean.size(); ++place) {
    http::Request request;
    request.gather(std::string(clean).insert(place, "\r") + "\r\n");
    EXPECT_TRUE(!request.complete() || request.parse()) << place;
  }
}

TEST(Url, ResolvesReferencesToItsOwnOriginOnly) {
  http::Url url;
  ASSERT_FALSE(url.parse_absolute("http://A.test:080/b/c?d"));
  EXPECT_EQ(url.authority, "a.test");
  EXPECT_EQ(url.same_origin_key("../e/./f#g"), "http://a.test:80/e/f");
  EXPECT_EQ(url.same_origin_key("?x"), "http://a.test:80/b/c?x");
  EXPECT_EQ(url.same_origin_key("//A.TEST:80"), "http://a.test:80/");
  for (const char* other : {"//b.test/", "http://a.test:81/", "https://a.test/"})
    EXPECT_EQ(url.same_origin_key(other), "") << other;
}

TEST(Names, AreKnownInAnyCaseAndByNoOtherByte) {
  EXPECT_EQ(http::classify("TRANSFER-encodinG"), http::Name::TransferEncoding);
  for (std::size_t at = 0; at < 17; ++at) {
    for (int byte = 0; byte < 256; ++byte) {
      std::string name = "transfer-encoding";
      const char own = std::exchange(name[at], static_cast<char>(byte));
      EXPECT_EQ(http::classify(name) == http::Name::TransferEncoding, http::to_lower(name[at]) == own)
          << name;
    }
  }
}

}  // namespace
}  // namespace proxy
