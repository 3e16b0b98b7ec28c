// A one-way ring of messages in memory that the other end can overwrite at any moment.
//
// Each end keeps its own position privately, and checks whatever it loads before it uses it. The worst
// that a peer can do is to garble its own bytes, or have the ring declared broken.
#pragma once

#include <atomic>
#include <cstdint>

#include "sdp/base/byte_queue.hpp"

namespace sdp::local {

// Positions count bytes from the start, and wrap at 2^32. Each sits on its writer's own cache lines.
struct RingControl {
  alignas(128) std::atomic<std::uint32_t> written;
  alignas(128) std::atomic<std::uint32_t> released;
  alignas(128) std::atomic<std::uint32_t> reader_asleep;
  std::atomic<std::uint32_t> writer_waits;
};
static_assert(std::atomic<std::uint32_t>::is_always_lock_free);

class RingWriter {
 public:
  RingWriter() = default;
  // The size of `data` is a power of two.
  RingWriter(RingControl& control, Buffer data) : control_(&control), data_(data) {}

  // Room for a message of `least` to `most` bytes that leaves `spare` bytes free; null if there is none.
  Buffer reserve(std::size_t least, std::size_t most, std::size_t spare);
  void commit(std::size_t count);
  // Shows the reader what was committed. False if that is nothing new.
  bool publish();
  [[nodiscard]] std::size_t unpublished() const { return position_ - published_; }
  // Rereads the reader's position, and returns the bytes free.
  std::size_t refresh();
  [[nodiscard]] bool broken() const { return broken_; }
  // How much of the ring has ever been used, and so is resident.
  [[nodiscard]] std::size_t touched_bytes() const { return wrapped_ ? data_.size() : position_; }

 private:
  [[nodiscard]] std::size_t free() const { return data_.size() - (position_ - released_); }
  [[nodiscard]] std::size_t offset() const { return position_ & (data_.size() - 1); }

  RingControl* control_ = nullptr;
  Buffer data_;
  std::uint32_t position_ = 0;
  std::uint32_t published_ = 0;
  std::uint32_t released_ = 0;
  bool broken_ = false;
  bool wrapped_ = false;
};

class RingReader {
 public:
  RingReader() = default;
  RingReader(RingControl& control, Buffer data) : control_(&control), data_(data) {}

  // Rereads the writer's position. True if there is something to read, or the ring is broken.
  bool refresh();
  // The next message, which stays in place until release(); empty when there is none.
  Bytes next();
  [[nodiscard]] std::size_t unreleased() const { return position_ - released_; }
  // Written and not yet read, as of the last refresh().
  [[nodiscard]] std::size_t backlog() const { return written_ - position_; }
  void release();
  [[nodiscard]] bool broken() const { return broken_; }
  [[nodiscard]] std::size_t touched_bytes() const { return wrapped_ ? data_.size() : position_; }

 private:
  RingControl* control_ = nullptr;
  Buffer data_;
  std::uint32_t position_ = 0;
  std::uint32_t released_ = 0;
  std::uint32_t written_ = 0;
  bool broken_ = false;
  bool wrapped_ = false;
};

}  // namespace sdp::local
