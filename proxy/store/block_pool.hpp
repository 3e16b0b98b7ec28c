// The buffers that carry bulk from a socket to the checksum, the disk and the readers. They are aligned for
// direct I/O, lie in huge pages, and are reused, since fresh memory costs more than the copy into it.
//
// Shared, because a worker takes a block and a disk's thread gives it back.
#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "proxy/store/piece.hpp"

namespace proxy::store {

class BlockPool : Pinned {
 public:
  explicit BlockPool(sdp::Budget& pays) : budget(pays) {}

  // Of up to disk::kBlockBytes. Null if the budget cannot pay.
  std::shared_ptr<Piece> take(std::size_t capacity);
  // Spares are kept only while there is a filler, or a block is out.
  void add_filler();
  void remove_filler();
  [[nodiscard]] std::size_t fillers() const { return fillers_; }

  sdp::Budget& budget;

 private:
  using Block = std::shared_ptr<char>;
  bool add_slab();
  void give_back(Block block);

  std::mutex mutex_;
  std::vector<Block> spares_;
  std::size_t out_ = 0;
  std::atomic<std::size_t> fillers_{0};
};

}  // namespace proxy::store
