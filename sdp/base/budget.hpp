#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace sdp {

// A ceiling on memory, shared by all threads so that the bound is the process's.
// A charge is an allowance: nothing is allocated until data really waits.
class Budget {
 public:
  explicit Budget(std::size_t limit = SIZE_MAX) : limit_(limit) {}

  // For the minimum that a connection needs to make progress.
  [[nodiscard]] bool reserve(std::size_t bytes) { return charge(bytes, limit()); }
  // For speed. Stops at half, because a credit cannot be taken back and newcomers must still fit.
  [[nodiscard]] bool grow(std::size_t bytes) { return charge(bytes, limit() / 2); }
  void release(std::size_t bytes) { used_.fetch_sub(bytes, std::memory_order_relaxed); }

  void set_limit(std::size_t limit) { limit_.store(limit, std::memory_order_relaxed); }
  [[nodiscard]] std::size_t limit() const { return limit_.load(std::memory_order_relaxed); }
  [[nodiscard]] std::size_t used() const { return used_.load(std::memory_order_relaxed); }

 private:
  bool charge(std::size_t bytes, std::size_t ceiling) {
    std::size_t before = used();
    while (before + bytes <= ceiling) {
      if (used_.compare_exchange_weak(before, before + bytes, std::memory_order_relaxed)) return true;
    }
    return false;
  }

  std::atomic<std::size_t> limit_;
  std::atomic<std::size_t> used_{0};
};

}  // namespace sdp
