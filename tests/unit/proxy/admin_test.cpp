#include "proxy/admin/admin.hpp"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "proxy/admin/census.hpp"

namespace proxy {
namespace {

struct Draining final : admin::Subject {
  nlohmann::ordered_json status() override { return {}; }
  [[nodiscard]] bool ready() const override { return false; }
  std::string metrics_text() override { return "up 1\n"; }
  std::vector<admin::ConnectionRow> connections(std::size_t /*limit*/, admin::Order /*order*/) override {
    return {};
  }
};

TEST(Admin, AnswersForItsSubject) {
  Draining subject;
  EXPECT_TRUE(admin::respond("GET /metrics HTTP/1.1\r\n\r\n", subject).ends_with("\r\n\r\nup 1\n"));
  EXPECT_TRUE(admin::respond("HEAD /metrics HTTP/1.1\n\n", subject).ends_with("\r\n\r\n"));
  EXPECT_TRUE(admin::respond("GET /readyz HTTP/1.1\r\n\r\n", subject).starts_with("HTTP/1.1 503"));
  EXPECT_TRUE(admin::respond("PUT /metrics HTTP/1.1\r\n\r\n", subject).starts_with("HTTP/1.1 405"));
}

TEST(Census, CountsAllAndKeepsTheHeaviest) {
  admin::Census census(3);
  for (std::uint64_t id = 0; id < 100; ++id)
    census.add(std::array{admin::ConnectionRow{.id = id, .memory_bytes = id % 40}});
  EXPECT_EQ(census.spread(Transport::Tcp).count, 100U);
  std::vector<std::uint64_t> ids;
  for (const admin::ConnectionRow& row : census.take_heaviest()) ids.push_back(row.id);
  EXPECT_EQ(ids, (std::vector<std::uint64_t>{39, 79, 38}));
}

}  // namespace
}  // namespace proxy
