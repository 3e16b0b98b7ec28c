#pragma once

namespace sdp {

// Base of objects that others point at, and which therefore neither copy nor move.
class Pinned {
 public:
  Pinned(const Pinned&) = delete;
  Pinned& operator=(const Pinned&) = delete;

 protected:
  Pinned() = default;
  ~Pinned() = default;
};

}  // namespace sdp
