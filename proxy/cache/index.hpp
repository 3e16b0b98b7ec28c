// What is known of each URL. It takes no lock and evicts nothing.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include "proxy/cache/entry.hpp"
#include "proxy/cache/eviction.hpp"

namespace proxy::cache {

struct Slot : Eviction::Item {
  static constexpr std::size_t kVariantsMax = 16;
  // With the allocator's headers and the table's own room.
  static std::size_t overhead_bytes(Bytes key) { return sizeof(Slot) + 256 + key.size(); }

  [[nodiscard]] EntryPtr match(const http::Request& request) const;
  // In place of the variants that `request` would have matched, which it returns.
  std::vector<EntryPtr> put(const http::Request& request, EntryPtr entry);
  // Someone is reading or filling it.
  [[nodiscard]] bool in_use() const;
  [[nodiscard]] std::size_t memory_bytes() const;
  [[nodiscard]] bool says_nothing() const { return variants.empty() && !unshared && !turned_away; }

  std::string key;
  std::vector<EntryPtr> variants;  // Newest first.
  Charge charge;
  std::uint64_t hits = 0;
  bool unshared = false;     // The last reply could not be stored, so nobody should wait for the next.
  bool turned_away = false;  // It found no room as a newcomer. Asking again proves it.
};

// A moment in the index's history. A fetch takes one before it starts.
enum class Ticket : std::uint64_t {};

class Index : Pinned {
 public:
  Slot* find(Bytes key) {
    const auto found = slots_.find(key);
    return found == slots_.end() ? nullptr : found->second.get();
  }
  Slot& add(Bytes key, Charge charge);
  void erase(Slot& slot) { slots_.erase(slots_.find(Bytes(slot.key))); }
  [[nodiscard]] std::size_t size() const { return slots_.size(); }

  [[nodiscard]] std::vector<Slot*> with_prefix(Bytes prefix) const;

  [[nodiscard]] Ticket ticket() const { return Ticket{invalidations_}; }
  void note_invalidation(Bytes key) { invalidated_at_[bucket_of(key)] = Ticket{++invalidations_}; }
  void note_invalidation_of_all() { std::ranges::fill(invalidated_at_, Ticket{++invalidations_}); }
  // Keys share buckets, so this may rarely say yes wrongly, which costs one more fetch.
  [[nodiscard]] bool invalidated_since(Bytes key, Ticket ticket) const {
    return invalidated_at_[bucket_of(key)] > ticket;
  }

 private:
  static constexpr std::size_t kBuckets = 16384;
  static std::size_t bucket_of(Bytes key) { return std::hash<Bytes>{}(key) % kBuckets; }

  boost::unordered_flat_map<Bytes, std::unique_ptr<Slot>, std::hash<Bytes>> slots_;
  std::vector<Ticket> invalidated_at_ = std::vector<Ticket>(kBuckets);
  std::uint64_t invalidations_ = 0;
};

}  // namespace proxy::cache
