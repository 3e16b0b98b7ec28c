#include "proxy/relay/pump.hpp"

#include "proxy/relay/stall.hpp"

namespace proxy {

Pump::State Pump::run() {
  if (!has_ended()) state_ = move_some();
  return state_;
}

Pump::State Pump::move_some() {
  const std::uint64_t at_start = source_.activity();
  // A head must leave at once, whether or not any of the body has come.
  if (!std::exchange(started_, true)) sink_.take_from(source_);
  for (bool moved = true;;) {
    const bool flushed = sink_.flush();
    if (sink_.failed()) return State::SinkFailed;
    if (!flushed) return State::AwaitsSink;
    if (source_.done()) {
      sink_.finish(source_.trailers());
      const bool sent = sink_.flush();
      if (sink_.failed()) return State::SinkFailed;
      return sent ? State::Done : State::AwaitsSink;
    }
    if (source_.problem() != nullptr) return State::SourceFailed;
    const std::uint64_t before = source_.activity();
    if (before - at_start >= BodySink::kTurnBytes) return State::Yielding;
    if (!source_.has_input()) {
      sink_.rest();  // An idle tunnel holds nothing.
      return State::AwaitsSource;
    }
    // The source had input before the last try as well, so it is the sink that has no room.
    if (!moved) return State::AwaitsSink;
    sink_.take_from(source_);
    moved = source_.activity() != before;
  }
}

Task<bool> move_body(Job& job, BodySource& source, BodySink& sink) {
  constexpr std::uint64_t kBulkBytes = std::uint64_t{1} << 20;
  const std::uint64_t at_start = source.activity();
  Pump pump(source, sink);
  for (Stall stall; pump.run() != Pump::State::Done;) {
    if (pump.has_ended() || !source.tend()) co_return false;
    job.moves_bulk = source.activity() - at_start > kBulkBytes;
    job.awaits_reader = pump.state() != Pump::State::AwaitsSource;
    const Duration patience = pump.state() == Pump::State::AwaitsSource ? source.patience() : sink.patience();
    const TimePoint deadline =
        stall.deadline(job.loop().now(), source.activity() + sink.activity(), patience);
    if (job.expired(deadline)) co_return false;
    co_await job.wait_unless(pump.state() == Pump::State::Yielding, deadline);
  }
  job.moves_bulk = false;
  co_return true;
}

}  // namespace proxy
