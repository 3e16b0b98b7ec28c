#include "proxy/store/piece.hpp"

#include <mutex>

#include "proxy/disk/record.hpp"

namespace proxy::store {
namespace {

// Shared, because a worker takes a block and a disk thread gives it back.
struct SpareBlocks {
  static constexpr std::size_t kCountMax = 8;
  std::mutex mutex;
  std::vector<std::unique_ptr<char[]>> blocks;
} spares;

}  // namespace

Piece::Piece(std::size_t capacity, Charge charge, bool recycled)
    : capacity_(capacity), charge_(std::move(charge)), recycled_(recycled && capacity == disk::kBlockBytes) {
  if (recycled_) {
    const std::scoped_lock lock(spares.mutex);
    if (!spares.blocks.empty()) {
      data_ = std::move(spares.blocks.back());
      spares.blocks.pop_back();
    }
  }
  if (!data_) data_ = std::make_unique_for_overwrite<char[]>(capacity);
}

Piece::~Piece() {
  if (!recycled_) return;
  const std::scoped_lock lock(spares.mutex);
  if (spares.blocks.size() < SpareBlocks::kCountMax) spares.blocks.push_back(std::move(data_));
}

}  // namespace proxy::store
