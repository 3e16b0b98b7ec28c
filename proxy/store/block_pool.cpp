#include "proxy/store/block_pool.hpp"

#include <sys/mman.h>

#include "proxy/disk/record.hpp"

namespace proxy::store {
namespace {
constexpr std::size_t kSlabBytes = 2 * disk::kBlockBytes;  // A huge page.
constexpr std::size_t kSparesMax = 96;
}  // namespace

bool BlockPool::add_slab() {
  if (!budget.grow(kSlabBytes)) return false;
  auto* start = static_cast<char*>(std::aligned_alloc(kSlabBytes, kSlabBytes));
  const Block slab(start, [&pays = budget](char* memory) {
    std::free(memory);
    pays.release(kSlabBytes);
  });
  if (start == nullptr) return false;
  madvise(start, kSlabBytes, MADV_HUGEPAGE);
  for (std::size_t offset = 0; offset < kSlabBytes; offset += disk::kBlockBytes)
    spares_.emplace_back(slab, start + offset);
  return true;
}

std::shared_ptr<Piece> BlockPool::take(std::size_t capacity) {
  const std::scoped_lock lock(mutex_);
  if (spares_.empty() && !add_slab()) return nullptr;
  Block block = std::move(spares_.back());
  spares_.pop_back();
  ++out_;
  char* data = block.get();
  return {new Piece(data, capacity), [this, block = std::move(block)](const Piece* piece) mutable {
            delete piece;
            give_back(std::move(block));
          }};
}

void BlockPool::give_back(Block block) {
  std::vector<Block> freed;  // After the lock.
  const std::scoped_lock lock(mutex_);
  if (block) --out_;
  if (block && spares_.size() < std::min(kSparesMax, budget.limit() / 8 / disk::kBlockBytes))
    spares_.push_back(std::move(block));
  if (out_ == 0 && fillers_ == 0) freed.swap(spares_);
}

void BlockPool::add_filler() { ++fillers_; }

void BlockPool::remove_filler() {
  if (--fillers_ == 0) give_back(nullptr);
}

}  // namespace proxy::store
