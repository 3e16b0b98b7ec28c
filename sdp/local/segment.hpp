// The shared memory of one local link: a page of control words, then a ring for each direction.
#pragma once

#include "sdp/base/unique_fd.hpp"
#include "sdp/local/ring.hpp"

namespace sdp::local {

class Segment : Pinned {
 public:
  enum Direction : std::uint8_t { kToServer, kToClient };

  ~Segment();

  // Returns the memfd, sealed so that the client cannot shrink it under us. Invalid on failure.
  UniqueFd create(std::size_t ring_bytes);
  // Refuses memory that is not sealed, or not of a size that create() makes.
  bool map(int memfd);

  [[nodiscard]] RingControl& control(Direction direction) const;
  [[nodiscard]] Buffer ring(Direction direction) const;
  [[nodiscard]] std::size_t ring_bytes() const { return ring_bytes_; }
  static constexpr std::size_t size_for(std::size_t ring_bytes) { return kControlBytes + (2 * ring_bytes); }

  static constexpr std::size_t kControlBytes = 4096;

 private:
  char* base_ = nullptr;
  std::size_t ring_bytes_ = 0;
};

}  // namespace sdp::local
