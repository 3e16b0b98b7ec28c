// A table in many parts, each with a lock and cache lines of its own, so that workers seldom meet in one.
#pragma once

#include <mutex>
#include <vector>

namespace proxy::store {

template <class Table>
class Shards {
 public:
  static constexpr std::size_t kCount = 256;

  // Two lines, because a CPU fetches them in pairs.
  struct alignas(128) Shard {
    std::mutex mutex;
    Table table;
  };

  Shard& of(std::size_t hash) { return shards_[hash % kCount]; }
  auto begin() { return shards_.begin(); }
  auto end() { return shards_.end(); }

 private:
  std::vector<Shard> shards_ = std::vector<Shard>(kCount);
};

}  // namespace proxy::store
