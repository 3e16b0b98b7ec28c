// The cache as the workers see it: an index in memory, an eviction policy, a table of fetches and, behind
// them, perhaps disks. Its lock is held for a change, and never while anything waits. Only a URL's first hit
// takes it.
#pragma once

#include "proxy/disk/record.hpp"
#include "proxy/store/block_pool.hpp"
#include "proxy/store/claim.hpp"
#include "proxy/store/cursor.hpp"
#include "proxy/store/disks.hpp"
#include "proxy/store/fetches.hpp"
#include "proxy/store/index.hpp"

namespace proxy::store {

// An object, and a place at the start of its body.
struct Stored {
  EntryPtr entry;
  Cursor cursor;
};

class Store : Pinned {
 public:
  struct Found {
    EntryPtr entry;
    bool unshared = false;  // The last reply could not be stored, so nobody should wait for the next.
    Ticket ticket{};        // For insert(), if this leads to a fetch.
  };

  struct Opening {
    ObjectKey key;
    Ticket ticket{};
    std::uint64_t bytes = 0;                 // That must fit.
    std::size_t object_bytes_max = 0;        // In memory.
    const http::Request* request = nullptr;  // These two are null if it is only for other members.
    std::shared_ptr<Entry> head;
    std::optional<rfc9111::Part> arriving;  // In a reply that is in hand.
    Source furthest = Source::Origin;       // That its reader waits for.
    bool is_striped = true;
  };

  struct Opened {
    enum Fate : std::uint8_t { Kept, NotNow, TooLarge };
    Fate fate = Kept;
    Stored stored;   // Unless it is kept, the body is passing, and the caller's alone.
    ClaimPtr claim;  // For what is arriving.
  };

  struct Purged {
    bool found = false;                // In memory.
    std::shared_ptr<Inquiry> on_disk;  // Null if the disk has nothing to do.
  };

  struct Usage {
    std::size_t bytes;
    std::size_t urls;
    std::uint64_t evictions;
  };

  // An object that the disk does not have.
  struct Listed {
    std::string key;
    std::optional<std::uint64_t> length;
    std::uint64_t held_bytes;
    std::uint64_t hits;
    bool has_head;
  };

  // `bulk` pays for the bytes that are passing through.
  explicit Store(sdp::Budget& bulk) : blocks(bulk) {}
  ~Store();
  [[nodiscard]] Disks& disks() { return disks_; }

  // In memory.
  Found find(const http::Request& request, bool for_member = false);
  // Not counted as a hit.
  EntryPtr peek(const http::Request& request);
  // Brings this URL's variants into memory. Null if the disk has none.
  std::shared_ptr<Inquiry> ask_disk(Bytes key);
  // For another member. Null unless memory knows of it.
  EntryPtr find_version(const ObjectKey& key);
  [[nodiscard]] Ticket ticket() const { return index_.ticket(); }

  // The one place where objects are made. It joins the head to the body that has this version, if one has.
  Opened open_or_create(Opening opening);
  // A newer head for a stored body. False if there is no room, or the URL has been invalidated since the
  // ticket: the reply may be from before.
  bool insert(const http::Request& request, const std::shared_ptr<Entry>& entry, Ticket ticket);
  // An entry from the disk, which gives way to any newer one. False if it may not be used.
  bool adopt(const std::shared_ptr<Entry>& entry, Ticket ticket);
  void mark_unshared(Bytes key);

  bool holds(const Body& body);
  // Evicts so that `bytes` more fit for this body. If they cannot, it evicts nothing and the charge is empty.
  Charge make_room(Body& body, std::size_t bytes);
  // Tells the disk, now that the body is whole.
  void save(const Body& body);
  // For one of unknown length that has turned out large. Does nothing if the disk will not have it.
  void move_to_file(Body& body);
  // It takes no more room and no more readers. What the disk has of it stays there, if that is of any use.
  void let_pass(Body& body);
  void remove(Body& body);
  // All that memory knows to have this validator.
  void remove_version(Bytes key, Bytes validator);
  // The disk no longer has it.
  void forget(Bytes key, const DiskTier& tier, disk::ObjectId id);

  // All variants, and whatever is being fetched.
  Purged invalidate(Bytes key);
  // Returns how many of them the disk did not know. The disk's other objects are the caller's to remove.
  std::size_t invalidate_in_memory(Bytes key, bool is_prefix);
  std::vector<Listed> list_memory_only(Bytes prefix);
  void set_limit(std::size_t bytes);
  Usage usage();

  FetchTable fetches;
  BlockPool blocks;
  // Called, under the lock, each time that a sixteenth of the cache has been freed.
  std::function<void()> on_much_freed;

 private:
  Slot* find_or_add(Bytes key);
  const Entry* entry_with(const Body& body);
  // Whether so much could be made room for. If not, this URL has a better chance when it is asked for again.
  Opened::Fate fate_in_memory(const Opening& opening);
  bool put(const http::Request* request, const std::shared_ptr<Entry>& entry);
  void save_to_disk(const Entry& entry);
  void drop_variants(Bytes key, const std::function<bool(const Body&)>& chosen);
  // After its variants have changed. May erase it.
  void recount(Slot& slot);
  Charge charge(Bytes key, std::size_t bytes);
  bool evict(const Eviction::Need& need);
  void note_freed(std::size_t bytes);

  std::mutex mutex_;
  sdp::Budget budget_{0};
  Disks disks_;  // Outlive the bodies.
  Eviction eviction_;
  Index index_;
  std::uint64_t evictions_ = 0;
  std::size_t freed_bytes_ = 0;
};

}  // namespace proxy::store
