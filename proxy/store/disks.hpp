// All the disks. An object lies wholly on one, and is looked for on any whose filter may have it. So a lost
// disk loses only its own objects, and a new one moves none.
#pragma once

#include "proxy/store/disk_tier.hpp"

namespace proxy::store {

class Disks : Pinned {
 public:
  // Throws std::runtime_error if a directory is not ours to use. They share `limit` evenly.
  void open(Store& store, const std::vector<std::string>& paths, std::uint64_t limit,
            const disk::Health::Log& log);
  void set_limit(std::uint64_t limit);

  // The store calls these two under its lock. Null if no disk has anything for this key.
  InquiryPtr look_up(Bytes key, Ticket ticket);
  InquiryPtr purge(Bytes key);
  // For a new object, in proportion to their sizes. Null if none would take it.
  [[nodiscard]] DiskTier* choose(Bytes key, std::uint64_t bytes, std::uint64_t length) const;

  [[nodiscard]] bool empty() const { return tiers_.empty(); }
  [[nodiscard]] auto begin() const { return tiers_.begin(); }
  [[nodiscard]] auto end() const { return tiers_.end(); }

 private:
  void forget_lookup(Bytes key);

  std::mutex mutex_;
  boost::unordered_flat_map<std::string, std::weak_ptr<Inquiry>, TextHash, std::equal_to<>> lookups_;
  std::vector<std::unique_ptr<DiskTier>> tiers_;
};

}  // namespace proxy::store
