#include "sdp/base/byte_queue.hpp"

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

namespace sdp {
namespace {
constexpr std::size_t kFreeChunksMax = 512;
}  // namespace

std::size_t total_size(Pieces pieces) {
  std::size_t total = 0;
  for (const iovec& one : pieces) total += one.iov_len;
  return total;
}

std::size_t gather(Pieces pieces, std::size_t skip, Buffer into) {
  std::size_t copied = 0;
  for (const iovec& one : pieces) {
    if (skip >= one.iov_len) {
      skip -= one.iov_len;
      continue;
    }
    copied += bytes_of(one).copy(into.data() + copied, into.size() - copied, std::exchange(skip, 0));
    if (copied == into.size()) break;
  }
  return copied;
}

ChunkPool::~ChunkPool() {
  for (Chunk* chunk : {large_.first, small_.first}) {
    while (chunk != nullptr) ::operator delete(std::exchange(chunk, chunk->next));
  }
}

ChunkPool::Chunk* ChunkPool::take(std::size_t wanted) {
  const std::size_t size = wanted + sizeof(Chunk) <= kSmallChunkBytes ? kSmallChunkBytes : kChunkBytes;
  void* memory = nullptr;
  if (Spares& spares = spares_of(size); spares.first != nullptr) {
    memory = std::exchange(spares.first, spares.first->next);
    --spares.count;
  } else {
    memory = ::operator new(size);
  }
  held_bytes_ += size;
  return new (memory) Chunk{nullptr, 0, 0, static_cast<std::uint32_t>(size)};
}

void ChunkPool::give(Chunk* chunk) {
  held_bytes_ -= chunk->allocated;
  Spares& spares = spares_of(chunk->allocated);
  if (spares.count == kFreeChunksMax) {
    ::operator delete(chunk);
    return;
  }
  chunk->next = std::exchange(spares.first, chunk);
  ++spares.count;
}

std::size_t ByteQueue::memory_bytes() const {
  std::size_t total = 0;
  for (const auto* chunk = head_; chunk != nullptr; chunk = chunk->next) total += chunk->allocated;
  return total;
}

void ByteQueue::append(ChunkPool& pool, Bytes bytes) {
  size_ += bytes.size();
  while (!bytes.empty()) {
    if (tail_ == nullptr) {
      head_ = tail_ = pool.take(bytes.size());
    } else if (tail_->room() == 0) {
      tail_->next = pool.take(ChunkPool::kChunkBytes);
      tail_ = tail_->next;
    }
    const std::size_t count = bytes.copy(tail_->data() + tail_->end, tail_->room());
    tail_->end = static_cast<std::uint16_t>(tail_->end + count);
    bytes.remove_prefix(count);
  }
}

std::size_t ByteQueue::peek(std::span<iovec> pieces) const {
  std::size_t used = 0;
  for (auto* chunk = head_; chunk != nullptr && used < pieces.size(); chunk = chunk->next) {
    pieces[used++] = {chunk->data() + chunk->begin, static_cast<std::size_t>(chunk->end - chunk->begin)};
  }
  return used;
}

std::size_t ByteQueue::copy(std::size_t skip, Buffer into) const {
  std::size_t copied = 0;
  for (auto* chunk = head_; chunk != nullptr && copied < into.size(); chunk = chunk->next) {
    const Bytes bytes(chunk->data() + chunk->begin, chunk->end - chunk->begin);
    if (skip < bytes.size()) copied += bytes.copy(into.data() + copied, into.size() - copied, skip);
    skip -= std::min(skip, bytes.size());
  }
  return copied;
}

void ByteQueue::consume(ChunkPool& pool, std::size_t count) {
  size_ -= count;
  while (count > 0) {
    const std::size_t step = std::min<std::size_t>(count, head_->end - head_->begin);
    head_->begin = static_cast<std::uint16_t>(head_->begin + step);
    count -= step;
    if (head_->begin == head_->end) pool.give(std::exchange(head_, head_->next));
  }
  if (head_ == nullptr) tail_ = nullptr;
}

}  // namespace sdp
