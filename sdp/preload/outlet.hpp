#pragma once

#include "sdp/engine.hpp"

namespace sdp::preload {

// A stream with a send buffer in front, as a TCP socket has: a small write succeeds whatever the credits.
class Outlet : Pinned {
 public:
  Outlet(ChunkPool& pool, StreamPtr opened) : stream(std::move(opened)), pool_(pool) {}
  ~Outlet() { unsent_.clear(pool_); }

  [[nodiscard]] std::size_t unsent() const { return unsent_.size(); }
  // Writes what it can of `pieces` after `skip`, and buffers the rest if that keeps the buffer within
  // `limit`. With `partly`, it buffers a part rather than take nothing at all.
  std::size_t write(Pieces pieces, std::size_t skip, std::size_t limit, bool partly);
  // DisConn follows the last buffered byte.
  void shutdown();
  // True when the buffer is empty, or its bytes can never be sent.
  bool drain();

  StreamPtr stream;

 private:
  ChunkPool& pool_;
  ByteQueue unsent_;
  bool shut_down_ = false;
};

}  // namespace sdp::preload
