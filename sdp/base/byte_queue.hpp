#pragma once

#include <sys/uio.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "sdp/base/pinned.hpp"

namespace sdp {

using Bytes = std::string_view;
using Buffer = std::span<char>;
using Pieces = std::span<const iovec>;

inline iovec piece(Bytes bytes) { return {const_cast<char*>(bytes.data()), bytes.size()}; }
inline Buffer buffer_of(const iovec& piece) { return {static_cast<char*>(piece.iov_base), piece.iov_len}; }
inline Bytes bytes_of(const iovec& piece) {
  return {static_cast<const char*>(piece.iov_base), piece.iov_len};
}
std::size_t total_size(Pieces pieces);
// Copies from `pieces`, less their first `skip` bytes, until they end or `into` is full.
std::size_t gather(Pieces pieces, std::size_t skip, Buffer into);

// Recycles the chunks of one thread's queues, and counts them.
class ChunkPool : Pinned {
 public:
  static constexpr std::size_t kChunkBytes = 4096;
  static constexpr std::size_t kSmallChunkBytes = 256;

  ~ChunkPool();
  [[nodiscard]] std::size_t held_bytes() const { return held_bytes_; }
  [[nodiscard]] std::size_t free_bytes() const {
    return (large_.count * kChunkBytes) + (small_.count * kSmallChunkBytes);
  }

 private:
  friend class ByteQueue;
  struct Chunk {
    Chunk* next;
    std::uint16_t begin;
    std::uint16_t end;
    std::uint32_t allocated;

    char* data() { return reinterpret_cast<char*>(this + 1); }
    [[nodiscard]] std::size_t room() const { return allocated - sizeof(Chunk) - end; }
  };

  Chunk* take(std::size_t wanted);
  void give(Chunk* chunk);

  struct Spares {
    Chunk* first = nullptr;
    std::size_t count = 0;
  };
  Spares& spares_of(std::size_t size) { return size == kChunkBytes ? large_ : small_; }

  Spares large_;
  Spares small_;
  std::size_t held_bytes_ = 0;
};

// Bytes that wait. Empty, it owns no memory; ten bytes cost a small chunk, not a buffer.
// The pool is an argument, to keep idle connections small; the owner clears the queue before it dies.
class ByteQueue : Pinned {
 public:
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] std::size_t memory_bytes() const;

  void append(ChunkPool& pool, Bytes bytes);
  // Describes the first bytes, and returns how many of `pieces` it used.
  std::size_t peek(std::span<iovec> pieces) const;
  std::size_t copy(std::size_t skip, Buffer into) const;
  void consume(ChunkPool& pool, std::size_t count);
  void clear(ChunkPool& pool) { consume(pool, size_); }

 private:
  ChunkPool::Chunk* head_ = nullptr;
  ChunkPool::Chunk* tail_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace sdp
