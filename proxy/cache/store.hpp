// The memory cache's index. Shared by the workers, so that one fetch serves them all; its lock is
// the only one on the request path, and is held for a lookup, never for a copy.
//
// Eviction resists scans: a new URL is on probation, and only one that is asked for again is protected.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include "proxy/cache/entry.hpp"

namespace proxy::cache {

// A request on its way to the origin, whose head others wait for instead of asking too.
struct Fetch {
  std::atomic<bool> settled{false};
  Beacon beacon;
};

class Store : Pinned {
 public:
  // The duty to fetch for those who wait. Ending it, in whatever way, lets them look again.
  class Lead : Pinned {
   public:
    Lead(Store& store, Bytes key, std::shared_ptr<Fetch> fetch)
        : store_(store), key_(key), fetch_(std::move(fetch)) {}
    ~Lead();

   private:
    Store& store_;
    std::string key_;
    std::shared_ptr<Fetch> fetch_;
  };

  struct Found {
    EntryPtr entry;
    bool unshared = false;  // The last reply could not be stored, so nobody should wait for the next.
  };

  struct Turn {
    std::unique_ptr<Lead> lead;
    std::shared_ptr<Fetch> wait_for;
    bool changed = false;  // Look again.
  };

  struct Usage {
    std::size_t bytes;
    std::size_t urls;
    std::uint64_t evictions;
  };

  Found find(const http::Request& request);
  // After find() gave `seen`, which was null or would not do.
  Turn take_turn(const http::Request& request, const Entry* seen);
  // False if there is no room.
  bool insert(const http::Request& request, const std::shared_ptr<Entry>& entry);
  void mark_unshared(Bytes key);
  // All variants, or only the one with `body`. False if there was none.
  bool remove(Bytes key, const Body* body = nullptr);
  // Evicts to make room. Empty if it cannot.
  Charge charge(std::size_t bytes);
  void set_limit(std::size_t bytes);
  Usage usage();

 private:
  struct Slot {
    std::string key;
    std::vector<EntryPtr> variants;  // Newest first.
    std::shared_ptr<Fetch> fetch;
    Charge charge;
    sdp::ListHook hook;
    bool unshared = false;
    bool asked_again = false;
    bool is_protected = false;

    [[nodiscard]] EntryPtr match(const http::Request& request) const;
  };

  Slot* find_slot(Bytes key);
  Slot* make_slot(Bytes key);
  void erase(Slot& slot);
  Charge charge_locked(std::size_t bytes);
  bool evict_one();

  std::mutex mutex_;
  sdp::Budget budget_{0};
  sdp::List<Slot, &Slot::hook> probation_;
  sdp::List<Slot, &Slot::hook> protected_;
  boost::unordered_flat_map<Bytes, std::unique_ptr<Slot>, std::hash<Bytes>> slots_;
  std::size_t protected_count_ = 0;
  std::uint64_t evictions_ = 0;
};

}  // namespace proxy::cache
