// Registered buffers for one thread and device.
//
// Registration takes a system call and pins pages, so it is paid once for a slab of buffers. No connection
// owns a buffer: the pool's size follows the messages in flight, not the number of connections.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "sdp/base/byte_queue.hpp"

namespace sdp::verbs {

struct Block {
  char* data = nullptr;
  Block* next = nullptr;
  std::uint32_t key = 0;
  std::uint32_t length = 0;    // Bytes filled, in a send.
  std::uint32_t sequence = 0;  // The work request that carries it, in a send.
};

class Pool : Pinned {
 public:
  struct Registration {
    std::uint32_t key;
    std::shared_ptr<void> handle;
  };
  using Register = std::function<std::optional<Registration>(Buffer)>;

  Pool(std::size_t block_bytes, std::size_t blocks_max, Register register_slab);

  // Grows until `count` blocks are free. False if the limit or the device says no.
  bool ensure(std::size_t count);
  // The same, but only the device can say no.
  bool insist(std::size_t count);
  // Once the device has said no, it is not asked again until this call.
  void try_again() { refused_ = false; }
  Block* take();
  void give(Block& block);

  [[nodiscard]] std::size_t block_bytes() const { return block_bytes_; }
  [[nodiscard]] std::size_t total() const { return total_; }
  [[nodiscard]] std::size_t free() const { return free_count_; }

 private:
  struct Slab {
    std::shared_ptr<char> memory;
    Registration registration;
    std::vector<Block> blocks;
  };
  bool grow(std::size_t blocks_max);

  std::size_t block_bytes_;
  std::size_t blocks_max_;
  std::size_t slab_blocks_;
  Register register_;
  std::vector<Slab> slabs_;
  Block* free_ = nullptr;
  std::size_t free_count_ = 0;
  std::size_t total_ = 0;
  bool refused_ = false;
};

}  // namespace sdp::verbs
