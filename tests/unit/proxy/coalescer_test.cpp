#include "proxy/io/coalescer.hpp"

#include <gtest/gtest.h>

namespace proxy {
namespace {

using namespace std::chrono_literals;

class Coalescing : public testing::Test {
 protected:
  Coalescing() { coalescer.set_pause(100us); }

  sdp::Duration pause_after(int replies, sdp::Duration cycle, sdp::Duration elapsed = 10ms) {
    coalescer.next_pause(now);
    while (replies-- > 0) coalescer.on_reply(cycle);
    return coalescer.next_pause(now += elapsed);
  }

  Coalescer coalescer;
  sdp::TimePoint now{1h};
};

TEST_F(Coalescing, OnlyManyPatientClientsBringAPause) {
  EXPECT_EQ(pause_after(200, 4ms), 100us);
  EXPECT_EQ(pause_after(200, 50us), 0us) << "one client in a hurry";
  EXPECT_EQ(pause_after(10, 4ms), 0us) << "light load";
  EXPECT_EQ(pause_after(200, 4ms, 1s), 0us) << "a burst long past";
}

TEST_F(Coalescing, PausesThatGatherNothingStop) {
  ASSERT_EQ(pause_after(200, 4ms), 100us);
  for (int pause = 0; pause < 8; ++pause) coalescer.on_pause_ended(false);
  EXPECT_EQ(coalescer.next_pause(now), 0us);
}

}  // namespace
}  // namespace proxy
