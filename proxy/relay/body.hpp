// The two ends between which a pump moves a body. No call blocks: an end that comes up short wakes its job
// later.
#pragma once

#include "proxy/io/channel.hpp"

namespace proxy {

// The patience of an end that something else keeps from waiting for ever.
inline constexpr Duration kEndless = Duration::max();

class BodySource : Pinned {
 public:
  // Whether a read could bring anything: bytes, the end or a problem. If not, watches for that.
  virtual bool has_input() = 0;
  // Copies what has arrived into `into`, and returns how much.
  virtual std::size_t read(Buffer into) = 0;
  // The same. See Channel::read_kept().
  virtual std::size_t read_kept(Buffer into, const std::shared_ptr<const void>& /*keeper*/) {
    return read(into);
  }
  // The same, into several buffers in turn.
  virtual std::size_t read_pieces(Pieces into) {
    std::size_t total = 0;
    for (const iovec& piece : into) {
      const std::size_t count = read(sdp::buffer_of(piece));
      total += count;
      if (count < piece.iov_len) break;
    }
    return total;
  }
  virtual bool done() = 0;
  // Why the body will never be whole; null if it still may.
  virtual const char* problem() = 0;
  // Once it is done.
  [[nodiscard]] virtual Bytes trailers() const = 0;
  // At most `most`, and no more than is left of the body.
  [[nodiscard]] virtual std::size_t limit(std::size_t most) const = 0;

  // A sink may take the next bytes by itself, in one of three ways, and report them to advance().
  // These stay as they are for as long as keeper() is held.
  virtual Bytes kept() { return {}; }
  [[nodiscard]] virtual std::shared_ptr<const void> keeper() const { return nullptr; }
  // These are for now only, though keeper() keeps the file from being emptied.
  virtual FileSpan in_file() { return {}; }
  // The channel, if its bytes are the body's with no coding to undo.
  virtual Channel* raw_channel() { return nullptr; }
  virtual void advance(std::size_t count) = 0;

  // Rises whenever anything moves, framing included.
  [[nodiscard]] virtual std::uint64_t activity() const = 0;
  // How long it may be waited for while nothing moves.
  [[nodiscard]] virtual Duration patience() const { return kEndless; }
  // Work of its own, at each wait. False if that has failed.
  virtual bool tend() { return true; }

 protected:
  ~BodySource() = default;
};

class BodySink : Pinned {
 public:
  // The most that one take_from() moves, so that other jobs get their turn.
  static constexpr std::size_t kTurnBytes = std::size_t{256} * 1024;

  // Moves some bytes, in the cheapest way that both ends allow. Only after flush() has succeeded.
  virtual void take_from(BodySource& source) = 0;
  // The source is done.
  virtual void finish(Bytes trailers) = 0;
  // True when it holds nothing that it has yet to pass on.
  virtual bool flush() { return true; }
  [[nodiscard]] virtual bool failed() const { return false; }
  // The source has run dry, so it can give back what it borrowed.
  virtual void rest() {}

  [[nodiscard]] virtual std::uint64_t activity() const { return 0; }
  [[nodiscard]] virtual Duration patience() const { return kEndless; }

 protected:
  ~BodySink() = default;
};

// A body that is in memory already, such as an error page.
class TextBody final : public BodySource {
 public:
  explicit TextBody(Bytes text) : rest_(text), size_(text.size()) {}

  bool has_input() override { return true; }
  std::size_t read(Buffer into) override {
    const std::size_t count = rest_.copy(into.data(), into.size());
    advance(count);
    return count;
  }
  bool done() override { return rest_.empty(); }
  const char* problem() override { return nullptr; }
  [[nodiscard]] Bytes trailers() const override { return {}; }
  [[nodiscard]] std::size_t limit(std::size_t most) const override { return std::min(most, rest_.size()); }
  void advance(std::size_t count) override { rest_.remove_prefix(count); }
  [[nodiscard]] std::uint64_t activity() const override { return size_ - rest_.size(); }

 private:
  Bytes rest_;
  std::size_t size_;
};

}  // namespace proxy
