// The memory cache: an index, an eviction policy and a table of fills. Shared by the workers; its lock is the
// only one that a hit takes, and is held for a lookup, never for a copy.
#pragma once

#include "proxy/cache/fills.hpp"
#include "proxy/cache/index.hpp"

namespace proxy::cache {

class Store : Pinned {
 public:
  struct Found {
    EntryPtr entry;
    bool unshared = false;  // The last reply could not be stored, so nobody should wait for the next.
    Ticket ticket{};        // For insert(), if this leads to a fetch.
  };

  struct Usage {
    std::size_t bytes;
    std::size_t urls;
    std::uint64_t evictions;
  };

  Found find(const http::Request& request);
  // Evicts so that `bytes` more fit for this URL. If they cannot, it evicts nothing and the charge is empty.
  Charge make_room(Bytes key, std::size_t bytes);
  // False if there is no room, or the URL has been invalidated since the ticket: the reply may be from
  // before.
  bool insert(const http::Request& request, const std::shared_ptr<Entry>& entry, Ticket ticket);
  void mark_unshared(Bytes key);
  // The variant that has this body.
  void remove(Bytes key, const Body& body);
  // All variants, and whatever is being fetched. False if nothing was stored.
  bool invalidate(Bytes key);
  void set_limit(std::size_t bytes);
  Usage usage();

  FillTable fills;
  // Called, under the lock, each time that a sixteenth of the cache has been freed.
  std::function<void()> on_much_freed;

 private:
  Slot* find_or_add(Bytes key);
  // After its variants have changed. May erase it.
  void recount(Slot& slot);
  Charge charge(Bytes key, std::size_t bytes);
  bool evict(const Eviction::Need& need);
  void note_freed(std::size_t bytes);

  std::mutex mutex_;
  sdp::Budget budget_{0};
  Eviction eviction_;
  Index index_;
  std::uint64_t evictions_ = 0;
  std::size_t freed_bytes_ = 0;
};

}  // namespace proxy::cache
