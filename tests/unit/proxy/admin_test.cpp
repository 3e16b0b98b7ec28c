#include "proxy/admin/admin.hpp"

#include <gtest/gtest.h>

namespace proxy {
namespace {

struct Draining final : admin::Subject {
  [[nodiscard]] bool ready() const override { return false; }
  std::string metrics_text() override { return "up 1\n"; }
  std::vector<admin::ConnectionRow> connections() override { return {}; }
};

TEST(Admin, AnswersForItsSubject) {
  Draining subject;
  EXPECT_TRUE(admin::respond("GET /metrics HTTP/1.1\r\n\r\n", subject).ends_with("\r\n\r\nup 1\n"));
  EXPECT_TRUE(admin::respond("HEAD /metrics HTTP/1.1\n\n", subject).ends_with("\r\n\r\n"));
  EXPECT_TRUE(admin::respond("GET /readyz HTTP/1.1\r\n\r\n", subject).starts_with("HTTP/1.1 503"));
  EXPECT_TRUE(admin::respond("PUT /metrics HTTP/1.1\r\n\r\n", subject).starts_with("HTTP/1.1 405"));
}

}  // namespace
}  // namespace proxy
