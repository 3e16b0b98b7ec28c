#include "proxy/config/config.hpp"

#include <gtest/gtest.h>

namespace proxy {
namespace {

TEST(Config, TheLastOverrideWinsAndAReloadKeepsWhatNeedsARestart) {
  const auto running = load_config({{}, {"server.workers=2", "server.workers=3"}});
  std::vector<std::string> ignored;
  const auto reloaded =
      load_config({{}, {"server.workers=4", "cache.memory_bytes_max=1MiB"}}, running.get(), &ignored);
  EXPECT_EQ(reloaded->server.workers, 3U);
  EXPECT_EQ(reloaded->cache.memory_bytes_max, 1U << 20);
  EXPECT_EQ(ignored, std::vector<std::string>{"server.workers"});
}

TEST(Config, AnUnknownKeyIsAnError) { EXPECT_THROW(load_config({{}, {"server.wrokers=2"}}), ConfigError); }

}  // namespace
}  // namespace proxy
