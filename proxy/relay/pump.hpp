// Moves one body, or one direction of a tunnel, from one channel to another.
//
// Back-pressure: nothing is read until everything read before has been written. So a slow client stops the
// reads from the origin, whose TCP window closes; and a slow origin leaves the client's bytes unread, which
// withholds its SDP credits. A stalled pump holds at most one read, and a large one only if the budget paid.
#pragma once

#include "proxy/relay/body_reader.hpp"

namespace proxy {

class FastLane;

class Pump : Pinned {
 public:
  enum class State : std::uint8_t {
    Waiting,   // For either channel, which will wake its actor.
    Yielding,  // Could go on, but has had its turn.
    Done,
    SourceFailed,
    SinkFailed,
  };

  // `head` goes out with the first bytes, and must last until the first run().
  Pump(Loop& loop, BodyReader body, Channel& to, bool chunked, Bytes head = {});
  ~Pump();

  State run();
  [[nodiscard]] const BodyReader& body() const { return body_; }

 private:
  std::size_t step();
  std::size_t copy();
  std::size_t read_into_stream(sdp::Stream& to);
  std::size_t write_from_stream(sdp::Stream& from);
  std::size_t splice(TcpChannel& from);
  [[nodiscard]] bool drain_pipe();
  void widen();
  void narrow();

  Loop& loop_;
  BodyReader body_;
  Channel& to_;
  Bytes head_;
  std::optional<Pipe> pipe_;
  std::unique_ptr<FastLane> lane_;
  std::size_t in_pipe_ = 0;
  bool chunked_;
  bool bulk_ = false;  // A read has filled its buffer.
  bool wide_ = false;  // The budget has paid for large reads.
  bool ended_ = false;
};

// "1a\r\n", to stand before a chunk.
class ChunkSize {
 public:
  explicit ChunkSize(std::size_t size);
  [[nodiscard]] Bytes text() const { return {text_.data(), size_}; }

 private:
  std::array<char, 20> text_{};
  std::size_t size_;
};

}  // namespace proxy
