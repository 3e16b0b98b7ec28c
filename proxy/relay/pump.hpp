// Moves one body, or one direction of a tunnel, from any source to any sink.
//
// Back-pressure: nothing is read until everything read before has been written. So a slow client stops the
// reads from the origin, whose TCP window closes; and a slow origin leaves the client's bytes unread, which
// withholds its SDP credits.
#pragma once

#include "proxy/io/job.hpp"
#include "proxy/relay/body.hpp"

namespace proxy {

class Pump : Pinned {
 public:
  enum class State : std::uint8_t {
    AwaitsSource,  // Either end wakes the job when it is worth another run.
    AwaitsSink,
    Yielding,  // Could go on, but has had its turn.
    Done,
    SourceFailed,
    SinkFailed,
  };

  Pump(BodySource& source, BodySink& sink) : source_(source), sink_(sink) {}

  // Does nothing once it has ended.
  State run();
  [[nodiscard]] State state() const { return state_; }
  [[nodiscard]] bool has_ended() const {
    return state_ == State::Done || state_ == State::SourceFailed || state_ == State::SinkFailed;
  }

 private:
  State move_some();

  BodySource& source_;
  BodySink& sink_;
  State state_ = State::Yielding;
  bool started_ = false;
};

// Runs a pump to its end. False if either end fails, or is waited for beyond its patience.
Task<bool> move_body(Job& job, BodySource& source, BodySink& sink);

}  // namespace proxy
