// What is known of each URL. It evicts nothing.
//
// A hit reads under its shard's lock alone, through visit(). Every other call needs the store's lock, and a
// change to what a hit reads needs both.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include "proxy/store/entry.hpp"
#include "proxy/store/eviction.hpp"
#include "proxy/store/shards.hpp"

namespace proxy::store {

struct Slot : Eviction::Item {
  static constexpr std::size_t kVariantsMax = 16;
  // With the allocator's headers and the table's own room.
  static std::size_t overhead_bytes(Bytes key) { return sizeof(Slot) + 256 + key.size(); }

  [[nodiscard]] EntryPtr match(const http::Request& request) const;
  // One that more may be added to, with a head or without.
  [[nodiscard]] EntryPtr with_version(Bytes id) const;
  // In place of the entries that have its body, or that its request would have matched. Returns those.
  std::vector<EntryPtr> put(const http::Request* request, EntryPtr entry);
  // Someone is reading or filling it.
  [[nodiscard]] bool in_use() const;
  [[nodiscard]] std::size_t memory_bytes() const;
  [[nodiscard]] bool says_nothing() const { return variants.empty() && !unshared && !turned_away; }

  std::string key;
  std::vector<EntryPtr> variants;  // Newest first.
  Charge charge;
  std::atomic<std::uint64_t> hits = 0;
  bool unshared = false;     // The last reply could not be stored, so nobody should wait for the next.
  bool turned_away = false;  // It found no room as a newcomer. Asking again proves it.
};

// A moment in the index's history. A fetch takes one before it starts.
enum class Ticket : std::uint64_t {
  Void = UINT64_MAX,  // Nothing may be stored with it.
};

class Index : Pinned {
 public:
  // Calls `visitor` with the slot, if there is one, under its shard's lock.
  template <class Visitor>
  void visit(Bytes key, Visitor visitor) {
    auto& shard = shard_of(key);
    const std::scoped_lock lock(shard.mutex);
    if (const auto found = shard.table.find(key); found != shard.table.end()) visitor(*found->second);
  }
  // For a change to a slot's `variants` or `unshared`.
  [[nodiscard]] std::unique_lock<std::mutex> lock(const Slot& slot) {
    return std::unique_lock(shard_of(slot.key).mutex);
  }

  Slot* find(Bytes key);
  Slot& add(Bytes key, Charge charge);
  void erase(Slot& slot);
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::vector<Slot*> with_prefix(Bytes prefix);

  [[nodiscard]] Ticket ticket() const { return Ticket{invalidations_.load()}; }
  void note_invalidation(Bytes key) { invalidated_at_[bucket_of(key)] = Ticket{++invalidations_}; }
  void note_invalidation_of_all() { std::ranges::fill(invalidated_at_, Ticket{++invalidations_}); }
  // Keys share buckets, so this may rarely say yes wrongly, which costs one more fetch.
  [[nodiscard]] bool invalidated_since(Bytes key, Ticket ticket) const {
    return ticket == Ticket::Void || invalidated_at_[bucket_of(key)] > ticket;
  }

 private:
  static constexpr std::size_t kBuckets = 16384;
  static std::size_t bucket_of(Bytes key) { return std::hash<Bytes>{}(key) % kBuckets; }

  using Table = boost::unordered_flat_map<Bytes, std::unique_ptr<Slot>, std::hash<Bytes>>;
  Shards<Table>::Shard& shard_of(Bytes key) { return shards_.of(std::hash<Bytes>{}(key)); }

  Shards<Table> shards_;
  std::vector<Ticket> invalidated_at_ = std::vector<Ticket>(kBuckets);
  std::atomic<std::uint64_t> invalidations_ = 0;
  std::size_t size_ = 0;
};

}  // namespace proxy::store
