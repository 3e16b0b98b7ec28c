#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "proxy/log/record.hpp"

namespace proxy {
namespace {

TEST(AccessLine, IsOneLineWhateverTheClientSent) {
  EXPECT_TRUE(rc::check([](const std::string& text, bool json) {
    log::Record record;
    record.method = record.authority = record.path = record.user = record.content_type = text;
    Config::Log config;
    config.format = json ? LogFormat::Json : LogFormat::Squid;
    std::string line;
    log::append_line(line, record, config);
    RC_ASSERT(line.find_first_of("\r\n\x1b") == line.size() - 1);
  }));
}

}  // namespace
}  // namespace proxy
