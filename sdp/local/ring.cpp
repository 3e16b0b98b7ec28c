#include "sdp/local/ring.hpp"

#include <algorithm>
#include <cstring>

namespace sdp::local {
namespace {

// A record is its length in host order, then the message, padded. Length 0 means "go on at the start".
constexpr std::size_t kLengthBytes = sizeof(std::uint32_t);
constexpr std::size_t kAlignment = 8;

constexpr std::size_t record_bytes(std::size_t message) {
  return (kLengthBytes + message + kAlignment - 1) & ~(kAlignment - 1);
}

std::atomic_ref<std::uint32_t> length_at(Buffer data, std::size_t offset) {
  return std::atomic_ref(*reinterpret_cast<std::uint32_t*>(&data[offset]));
}

}  // namespace

std::size_t RingWriter::refresh() {
  // Not merely acquire: doorbell.hpp says why.
  const std::uint32_t released = control_->released.load(std::memory_order_seq_cst);
  if (released - released_ > published_ - released_ || released % kAlignment != 0) {
    broken_ = true;
  } else {
    released_ = released;
  }
  return free();
}

Buffer RingWriter::reserve(std::size_t least, std::size_t most, std::size_t spare) {
  if (free() < record_bytes(most) + spare) refresh();
  const std::size_t to_end = data_.size() - offset();
  const std::size_t skipped = to_end < record_bytes(least) ? to_end : 0;
  if (free() < skipped + record_bytes(least) + spare && refresh() < skipped + record_bytes(least) + spare)
    return {};
  if (skipped != 0) {
    length_at(data_, offset()).store(0, std::memory_order_relaxed);
    position_ += static_cast<std::uint32_t>(skipped);
    wrapped_ = true;
  }
  const std::size_t contiguous = std::min(free() - spare, data_.size() - offset());
  return data_.subspan(offset() + kLengthBytes, std::min(most, contiguous - kLengthBytes));
}

void RingWriter::commit(std::size_t count) {
  length_at(data_, offset()).store(static_cast<std::uint32_t>(count), std::memory_order_relaxed);
  position_ += static_cast<std::uint32_t>(record_bytes(count));
  wrapped_ |= offset() == 0;
}

bool RingWriter::publish() {
  if (published_ == position_) return false;
  published_ = position_;
  control_->written.store(position_, std::memory_order_seq_cst);
  return true;
}

bool RingReader::refresh() {
  const std::uint32_t written = control_->written.load(std::memory_order_seq_cst);
  if (written - released_ > data_.size() || written - released_ < unreleased()) {
    broken_ = true;
  } else {
    written_ = written;
  }
  return broken_ || written_ != position_;
}

Bytes RingReader::next() {
  while (!broken_ && position_ != written_) {
    const std::size_t offset = position_ & (data_.size() - 1);
    const std::size_t to_end = data_.size() - offset;
    const std::size_t length = length_at(data_, offset).load(std::memory_order_relaxed);
    const std::size_t record = length == 0 ? to_end : record_bytes(length);
    broken_ = record > to_end || record > written_ - position_;
    if (broken_) break;
    position_ += static_cast<std::uint32_t>(record);
    wrapped_ |= record == to_end;
    if (length != 0) return {&data_[offset + kLengthBytes], length};
  }
  return {};
}

void RingReader::release() {
  released_ = position_;
  control_->released.store(position_, std::memory_order_seq_cst);
}

}  // namespace sdp::local
