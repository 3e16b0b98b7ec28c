#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "proxy/upstream/order.hpp"
#include "proxy/upstream/parents.hpp"
#include "tests/unit/proxy/fixtures.hpp"

namespace proxy {
namespace {

TEST(Order, AValidationAsksWithTheStoredTagAndNotTheClients) {
  http::Request request;
  parse_request(request, "GET http://A.test:080/x",
                "Range: bytes=1-\r\nIf-None-Match: \"theirs\"\r\nConnection: y\r\nY: 1\r\nZ: 2\r\n");
  http::Response stored;
  stored.gather("HTTP/1.1 200 OK\r\nETag: \"ours\"\r\n\r\n");
  ASSERT_FALSE(stored.parse(false));
  Config config;
  config.http.via_name = "edge";
  const access::Caller caller;
  upstream::Progress progress;
  std::string head;
  upstream::append_request_head(
      head,
      {.request = request, .caller = caller, .progress = progress, .validating = &stored, .whole = true},
      nullptr, config);
  EXPECT_EQ(head,
            "GET /x HTTP/1.1\r\nHost: a.test\r\nIf-None-Match: \"ours\"\r\nZ: 2\r\nVia: 1.1 edge\r\n\r\n");
}

TEST(Parents, OneThatIsDownGoesLastAndTheOthersKeepTheirOrder) {
  EXPECT_TRUE(rc::check([](const std::string& url) {
    std::array<Parent, 4> parents;
    std::vector<const Parent*> ranked;
    for (Parent& parent : parents) {
      parent.name = parent.pool_key = std::to_string(ranked.size());
      ranked.push_back(&parent);
    }
    const TimePoint now = TimePoint{} + std::chrono::seconds(1);
    upstream::rank_parents(ranked, url, now);
    std::vector<const Parent*> wanted = ranked;
    std::ranges::rotate(wanted, wanted.begin() + 1);
    ranked.front()->down_until = kNever;
    upstream::rank_parents(ranked, url, now);
    RC_ASSERT(ranked == wanted);
  }));
}

}  // namespace
}  // namespace proxy
