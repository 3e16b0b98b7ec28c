// Which bytes of a body are held, and where. Segments never overlap. It takes no lock.
#pragma once

#include <map>

#include "proxy/store/piece.hpp"

namespace proxy::store {

inline constexpr std::uint64_t kNoEnd = UINT64_MAX;

struct Segment {
  enum Place : std::uint8_t {
    Kept,       // In memory that the cache has paid for.
    Transient,  // In memory, on its way to the file or to those who are reading.
    Unchecked,  // In the file, as far as the index knows. If it has a piece too, that is good.
    Checking,
    Checked,  // What the page cache has of it is good.
  };

  std::uint64_t first = 0;
  std::uint64_t end = 0;
  Place place = Kept;
  std::shared_ptr<Piece> piece;
  std::uint64_t checksum = 0;
  TimePoint loaded_at;          // When it was last put in the page cache.
  std::uint8_t cold_reads = 0;  // It wraps.
  bool is_copy = false;         // It came from the member that owns it.
};

class Segments {
 public:
  // With the tree's node and the allocator's header.
  static constexpr std::size_t kBytesEach = sizeof(Segment) + 56;

  // The one that holds this byte; null if none does.
  Segment* at(std::uint64_t position);
  // The first byte from `position` on that is not held; `most` if that is sooner.
  [[nodiscard]] std::uint64_t next_gap(std::uint64_t position, std::uint64_t most) const;
  // Where the first segment after `position` starts.
  [[nodiscard]] std::uint64_t next_start(std::uint64_t position) const;
  // Adds it, or lengthens the one that has its piece, as far as no other is in the way. Returns its end then.
  std::uint64_t put(const Segment& segment);
  void erase(std::uint64_t first);
  void erase_before(std::uint64_t position);
  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }

  auto begin() { return by_first_.begin(); }
  auto end() { return by_first_.end(); }

 private:
  std::map<std::uint64_t, Segment> by_first_;
  std::uint64_t bytes_ = 0;
};

}  // namespace proxy::store
