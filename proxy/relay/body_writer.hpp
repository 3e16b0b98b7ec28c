#pragma once

#include "proxy/relay/body.hpp"

namespace proxy {

class FastLane;

// Writes one body to a channel, in chunks if asked. A stalled one holds at most one read, and a large one
// only if the budget paid for it.
class BodyWriter final : public BodySink {
 public:
  struct Options {
    Bytes head;  // Goes out with the first bytes, and must last until the first take_from().
    bool chunked = false;
    bool closing = false;  // The channel closes after this body.
    Duration patience = kEndless;
  };

  BodyWriter(Loop& loop, Channel& to, const Options& options);
  ~BodyWriter();

  void take_from(BodySource& source) override;
  void finish(Bytes trailers) override;
  bool flush() override {
    return to_.flush() && (in_pipe_ == 0 || drain_pipe()) && (!recalls_file_ || to_.recall_file());
  }
  [[nodiscard]] bool failed() const override { return to_.error() != 0; }
  void rest() override;
  [[nodiscard]] std::uint64_t activity() const override { return to_.bytes_out; }
  [[nodiscard]] Duration patience() const override { return options_.patience; }

 private:
  void copy(BodySource& source);
  void send_kept(BodySource& source, Bytes kept);
  // False if the file is at fault.
  bool send_file(BodySource& source, const FileSpan& span);
  void send_to_stream(BodySource& source);
  // False if the bytes must be written.
  bool pass_file(BodySource& source);
  void read_into_send_buffer(BodySource& source);
  void write_from_receive_buffers(BodySource& source, Channel& from);
  // False if it has no pipe.
  bool splice(BodySource& source, Channel& from);
  [[nodiscard]] bool drain_pipe();
  void widen();

  Loop& loop_;
  Channel& to_;
  Options options_;
  std::optional<Pipe> pipe_;
  std::unique_ptr<FastLane> lane_;
  std::shared_ptr<Loan> loan_;  // The peer is reading the source's next bytes in place.
  std::size_t in_pipe_ = 0;
  bool bulk_ = false;  // A read has filled its buffer.
  bool wide_ = false;  // The budget has paid for large reads.
  bool corked_ = false;
  bool passes_file_ = false;
  bool recalls_file_ = false;  // The body has ended, but an eviction could yet cut the peer's last reads.
  bool last_chunk_sent_ = false;
};

}  // namespace proxy
