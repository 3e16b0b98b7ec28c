// What the tests of several folders need.
#pragma once

#include <gtest/gtest.h>

#include "proxy/http/request.hpp"
#include "proxy/io/job.hpp"

namespace proxy {

inline void parse_request(http::Request& request, Bytes line, Bytes fields = {}) {
  request.gather(http::join(line, " HTTP/1.1\r\n", fields, "\r\n"));
  ASSERT_FALSE(request.parse());
  ASSERT_FALSE(request.parse_url());
}

// Runs one coroutine in a loop of its own.
class TestJob final : public Job {
 public:
  using Job::Job;
  ~TestJob() override { cancel(); }

  void run_to_end(Task<Done> task) {
    start(std::move(task));
    loop().run();
  }
  bool wanted = true;

 private:
  bool is_wanted() override { return wanted; }
  void on_done() override { loop().stop(); }
};

struct InLoop : testing::Test {
  sdp::Budget budget{1 << 24};
  Loop loop{{}, budget};
  TestJob job{loop};
};

}  // namespace proxy
