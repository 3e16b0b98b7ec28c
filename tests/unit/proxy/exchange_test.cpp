#include <gtest/gtest.h>

#include "proxy/exchange/read_request.hpp"
#include "tests/unit/proxy/fixtures.hpp"

namespace proxy {
namespace {

TEST(PrepareRequest, SettlesWhatTheOriginWillSeeOfTheClient) {
  const Address client = Address::parse_ip("10.0.0.1").value_or(Address{});
  for (const auto& [mode, wanted] : {std::pair{ForwardedFor::Pass, "a, b"},
                                     {ForwardedFor::Append, "a, b, 10.0.0.1"},
                                     {ForwardedFor::Delete, "none"}}) {
    http::Request request;
    parse_request(request, "GET http://a.test/", "X-Forwarded-For: a\r\nX-Forwarded-For: b\r\n");
    Config::Http config;
    config.forwarded_for = mode;
    ASSERT_TRUE(exchange::prepare_request(request, config, client));
    EXPECT_EQ(request.as_forwarded("x-forwarded-for").value_or("none"), wanted);
  }
}

TEST(PrepareRequest, TakesOnlyOurWholeNameForALoop) {
  for (const auto& [via, loops] :
       {std::pair{"1.1 a, 1.0 edge (b)", true}, {"1.1 edgeways, 1.1 a (edge)", false}}) {
    http::Request request;
    parse_request(request, "GET http://a.test/", http::join("Via: ", via, "\r\n"));
    Config::Http config;
    config.via_name = "edge";
    EXPECT_EQ(exchange::prepare_request(request, config, {}).has_error(), loops) << via;
  }
}

}  // namespace
}  // namespace proxy
