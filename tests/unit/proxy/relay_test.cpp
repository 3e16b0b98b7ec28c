#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "proxy/relay/pump.hpp"

namespace proxy {
namespace {

// Takes a few bytes at a time, and sometimes cannot pass them on.
struct FussySink final : BodySink {
  void take_from(BodySource& source) override {
    RC_ASSERT(flushed);
    std::string piece(*rc::gen::inRange<std::size_t>(1, 9), '\0');
    got.append(piece, 0, source.read({piece.data(), piece.size()}));
    flushed = false;
  }
  void finish(Bytes /*trailers*/) override { finished = true; }
  bool flush() override { return flushed = flushed || *rc::gen::arbitrary<bool>(); }
  [[nodiscard]] bool failed() const override { return got.size() > fails_after; }
  [[nodiscard]] std::uint64_t activity() const override { return got.size(); }

  std::string got;
  std::size_t fails_after = SIZE_MAX;
  bool flushed = true;
  bool finished = false;
};

TEST(Pump, ReadsNothingUntilAllBeforeIsWrittenAndLosesNoByte) {
  EXPECT_TRUE(rc::check([](const std::string& text) {
    TextBody source(text);
    FussySink sink;
    Pump pump(source, sink);
    while (!pump.has_ended()) pump.run();
    RC_ASSERT(pump.state() == Pump::State::Done && sink.finished && sink.flushed);
    RC_ASSERT(sink.got == text);
  }));
}

TEST(Pump, StopsAtASinkThatFails) {
  EXPECT_TRUE(rc::check([] {
    const std::string text(100, 'x');
    TextBody source(text);
    FussySink sink;
    sink.fails_after = 10;
    Pump pump(source, sink);
    while (!pump.has_ended()) pump.run();
    RC_ASSERT(pump.state() == Pump::State::SinkFailed && !sink.finished);
  }));
}

}  // namespace
}  // namespace proxy
