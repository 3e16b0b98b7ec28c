// Which items make way for a new one. It counts bytes, and knows nothing of HTTP.
//
// A new item is on probation, and is protected once it is hit. A newcomer displaces only items on probation,
// and protected ones beyond nine tenths of the cache. So neither a scan nor one huge download flushes what is
// hot.
#pragma once

#include <atomic>
#include <functional>
#include <vector>

#include "sdp/base/list.hpp"
#include "sdp/base/pinned.hpp"

namespace proxy::store {

class Eviction : sdp::Pinned {
 public:
  struct Item {
    sdp::ListHook hook;
    std::size_t bytes = 0;
    std::atomic<bool> is_protected = false;
    std::atomic<bool> hit_lately = false;

    // The part of on_hit() that any thread may do at any time. False if the rest is needed.
    bool note_hit() {
      if (!is_protected) return false;
      hit_lately.store(true, std::memory_order_relaxed);
      return true;
    }
  };

  struct Need {
    std::size_t bytes;
    std::size_t limit;                        // The cache's.
    bool proven;                              // Not for a newcomer, so protected items may go too.
    std::function<bool(const Item&)> in_use;  // Evicting such an item would free nothing.
  };

  void add(Item& item);
  void remove(Item& item);
  void resize(Item& item, std::size_t bytes);
  void on_hit(Item& item);
  // Items that free the bytes needed, for the caller to remove; none at all if there are not enough.
  std::vector<Item*> choose(const Need& need);
  // The most that choose() could free.
  [[nodiscard]] std::size_t bytes_to_be_had(std::size_t limit, bool proven) const {
    return probation_.bytes + (proven ? protected_.bytes : excess(limit));
  }
  [[nodiscard]] std::size_t bytes() const { return probation_.bytes + protected_.bytes; }

 private:
  struct Queue {
    sdp::List<Item, &Item::hook> items;
    std::size_t count = 0;
    std::size_t bytes = 0;
  };
  [[nodiscard]] std::size_t excess(std::size_t limit) const {
    return protected_.bytes - std::min(protected_.bytes, limit / 10 * 9);
  }
  Queue& queue_of(const Item& item) { return item.is_protected ? protected_ : probation_; }
  // Moves items to `victims` until they make `bytes`, and returns what they do make.
  static std::size_t take(Queue& queue, std::size_t bytes, const Need& need, std::vector<Item*>& victims);

  Queue probation_;
  Queue protected_;
};

}  // namespace proxy::store
