#include <gtest/gtest.h>

#include "proxy/cli/client.hpp"

namespace proxy {
namespace {

TEST(Endpoint, TakesEitherFamilyAndNeedsAPort) {
  EXPECT_EQ(cli::resolve_endpoint("127.0.0.1:3128").ip_text(), "127.0.0.1");
  EXPECT_EQ(cli::resolve_endpoint("[::1]:3128").port, 3128);
  EXPECT_THROW(cli::resolve_endpoint("127.0.0.1"), std::runtime_error);
}

}  // namespace
}  // namespace proxy
