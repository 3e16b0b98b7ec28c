#include "sdp/verbs/pool.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <utility>

namespace sdp::verbs {
namespace {
constexpr std::size_t kSlabBytes = std::size_t{512} * 1024;
}

Pool::Pool(std::size_t block_bytes, std::size_t blocks_max, Register register_slab)
    : block_bytes_(block_bytes),
      blocks_max_(blocks_max),
      slab_blocks_(std::max<std::size_t>(1, kSlabBytes / block_bytes)),
      register_(std::move(register_slab)) {}

bool Pool::grow(std::size_t blocks_max) {
  if (refused_ || total_ >= blocks_max) return false;
  for (std::size_t count = std::min(slab_blocks_, blocks_max - total_); count > 0; count /= 2) {
    const std::size_t size = count * block_bytes_;
    void* mapped = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) return false;
    std::shared_ptr<char> memory(static_cast<char*>(mapped), [size](char* base) { munmap(base, size); });
    madvise(mapped, size, MADV_DONTFORK);  // Copy-on-write would part us from the pages that the device uses.
    auto registration = register_({memory.get(), size});
    if (!registration) continue;
    Slab& slab = slabs_.emplace_back(std::move(memory), std::move(*registration), std::vector<Block>(count));
    char* data = slab.memory.get();
    for (Block& block : slab.blocks) {
      block = {.data = std::exchange(data, data + block_bytes_), .key = slab.registration.key};
      give(block);
    }
    total_ += count;
    return true;
  }
  refused_ = true;
  return false;
}

bool Pool::ensure(std::size_t count) {
  while (free_count_ < count) {
    if (!grow(blocks_max_)) return false;
  }
  return true;
}

bool Pool::insist(std::size_t count) {
  try_again();
  while (!ensure(count)) {
    if (!grow(total_ + count - free_count_)) return false;
  }
  return true;
}

Block* Pool::take() {
  if (!ensure(1)) return nullptr;
  --free_count_;
  Block* block = std::exchange(free_, free_->next);
  block->next = nullptr;
  block->length = 0;
  return block;
}

void Pool::give(Block& block) {
  block.next = std::exchange(free_, &block);
  ++free_count_;
}

}  // namespace sdp::verbs
