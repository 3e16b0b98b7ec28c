// A byte stream, TCP or SDP alike. No call blocks: one that comes up short wakes `actor` when it is
// worth another try. An idle channel holds no buffer.
#pragma once

#include <initializer_list>

#include "proxy/io/loop.hpp"

namespace proxy {

// Bytes that the peer reads in place. It ends when the peer has taken them, or all that it wants of them.
using Loan = sdp::Advert;

// Bytes of a file that are in the page cache.
struct FileSpan {
  int descriptor = -1;
  std::uint64_t offset = 0;
  std::size_t count = 0;
  bool may_pass = false;  // The client may read all of this file.
};

class Channel : Pinned {
 public:
  // The most that one read takes, unless its caller has paid the budget for more.
  static constexpr std::size_t kReadBytes = std::size_t{8} * 1024;
  // What each connection reserves for bytes that it has read and cannot pass on yet.
  static constexpr std::size_t kReservedBytes = 2 * kReadBytes;

  explicit Channel(Loop& loop) : loop_(loop) {}
  virtual ~Channel() { unsent_.clear(loop_.engine().chunks()); }

  // Shows some input, if there is any. consume() must follow before anything else is read on this thread.
  virtual Bytes peek(std::size_t most) = 0;
  virtual void consume(std::size_t count) = 0;
  virtual std::size_t read(Buffer into) = 0;
  // The same, for a reader that will go on where this read ends, in memory that `keeper` keeps. Bytes that
  // are not yet to be counted may be left there.
  virtual std::size_t read_kept(Buffer into, const std::shared_ptr<const void>& /*keeper*/) {
    return read(into);
  }
  // Fills them in order. This one fills only the first.
  virtual std::size_t read_pieces(Pieces into) { return read(sdp::buffer_of(into.front())); }
  // Whether a read could bring anything: bytes, the end or an error. If not, watches for that.
  virtual bool has_input() = 0;
  // The peer will send no more, though some input may be unread. If not, watches for that.
  virtual bool peer_finished() = 0;
  // Everything has been read, and the peer closed in order.
  [[nodiscard]] virtual bool at_end() const = 0;
  // Everything has been read, and the stream broke.
  [[nodiscard]] virtual bool read_failed() const = 0;
  // An errno value once the stream has broken.
  [[nodiscard]] virtual int error() const = 0;
  [[nodiscard]] virtual bool connected() const = 0;
  // About how much has arrived, and not been read.
  [[nodiscard]] virtual std::size_t unread_bytes() const { return 0; }
  // Of one that has not broken.
  [[nodiscard]] virtual Transport transport() const { return Transport::Tcp; }

  // Sends all of `pieces`, keeping what does not fit for flush().
  void send(std::initializer_list<Bytes> pieces);
  // Sends all of `head` in that way, and as much of `body` as fits now. Returns how much that was.
  std::size_t offer(Bytes head, Bytes body);
  // True when nothing is left to send.
  bool flush() { return (unsent_.empty() && !holds_output_below_) || flush_unsent(); }
  // Takes what fits, and keeps nothing. Only after flush() has succeeded.
  virtual std::size_t write(Pieces pieces) = 0;
  // The next write is the last before the close, so the two may leave together.
  virtual void expect_close() {}
  // While set, the peer sees a reset even if we are killed: for a body that only the close delimits.
  virtual void reset_on_close(bool /*reset*/) {}
  virtual void shutdown() = 0;
  virtual void abort() = 0;

  // The ways to avoid a copy. Each group is for a channel that says yes to its first call.

  // Its buffers, both ways, are in our own memory.
  [[nodiscard]] virtual bool shows_buffers() const { return false; }
  // Room in the very buffers that will be sent: some of `pieces`, or none. commit() must come next.
  virtual Pieces reserve(std::size_t /*wanted*/, std::span<iovec> /*pieces*/) { return {}; }
  virtual void commit(Pieces /*reserved*/, std::size_t /*count*/) {}
  // Like peek(), for all the input at once. Returns the number of pieces.
  virtual std::size_t peek_all(std::span<iovec> /*pieces*/) { return 0; }

  [[nodiscard]] virtual bool can_lend() const { return false; }
  // The config asks for it, and the peer has kept up.
  [[nodiscard]] virtual bool would_lend(std::size_t /*size*/) const { return false; }
  // Null if they must be written after all. `owner` is kept while the peer can read them.
  virtual std::shared_ptr<Loan> lend(Bytes /*bytes*/, std::shared_ptr<const void> /*owner*/) {
    return nullptr;
  }

  [[nodiscard]] virtual bool can_splice() const { return false; }
  // Read already, so it must go by another way before any splice.
  [[nodiscard]] virtual bool holds_input() const { return false; }
  virtual std::size_t splice_into(const Pipe& /*pipe*/, std::size_t /*most*/) { return 0; }
  virtual std::size_t splice_from(const Pipe& /*pipe*/, std::size_t /*count*/) { return 0; }
  // Unset if the file is at fault.
  virtual std::optional<std::size_t> send_file(const FileSpan& /*span*/) { return std::nullopt; }
  // For a channel to this host: asks the peer to take spliced bytes. can_splice() says yes once it has
  // agreed.
  virtual void invite_splice() {}
  // Has the peer read them from the file itself, and returns how many. Unset if they must be written instead.
  // `owner` keeps the file as it is, and is held until the peer is done with it.
  virtual std::optional<std::size_t> pass_file(const FileSpan& /*span*/,
                                               const std::shared_ptr<const void>& /*owner*/) {
    return std::nullopt;
  }
  // True once the peer has all that pass_file() has sent.
  virtual bool recall_file() { return true; }
  // While set, only full segments leave.
  virtual void cork(bool /*corked*/) {}
  // How much the kernel may queue for the peer; 0 for the usual amount.
  virtual void limit_unsent(std::size_t /*bytes*/) {}

  struct Ring {
    std::uint32_t depth = 0;
    std::uint32_t used = 0;
  };
  [[nodiscard]] virtual Ring ring() const { return {}; }
  [[nodiscard]] virtual std::size_t memory_bytes() const { return unsent_.memory_bytes(); }

  Actor* actor = nullptr;
  std::uint64_t bytes_in = 0;
  std::uint64_t bytes_out = 0;

 protected:
  void wake_actor() const {
    if (actor != nullptr) actor->wake();
  }

  // For a channel on top of another, which may hold what write() has taken.
  virtual bool flush_below() { return true; }

  Loop& loop_;

 private:
  bool flush_unsent();
  sdp::ByteQueue unsent_;

 protected:
  bool holds_output_below_ = false;  // Last, so that a subclass can use its padding.
};

}  // namespace proxy
