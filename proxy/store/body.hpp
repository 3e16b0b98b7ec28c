// One version of a resource: any set of its bytes, in memory or in a file. Readers on any worker stream from
// it through a Cursor while fillers add to it, each through a Claim.
//
// Once the cache has no room or no use for it, it is *passing*: it takes no new readers, and its bytes last
// only until the present ones have had them.
#pragma once

#include <atomic>

#include "proxy/disk/record.hpp"
#include "proxy/io/notifier.hpp"
#include "proxy/rfc9111/version.hpp"
#include "proxy/store/segments.hpp"

namespace proxy::store {

class BodyFile;
class DiskTier;

struct ObjectKey {
  std::string name;  // Its URL and scope, as Request::key() gives them.
  rfc9111::Version version;
};

// Whom a filler's bytes wait on. A member that is asked in one of these roles waits only on earlier ones, so
// that no two members can wait for each other.
enum class Source : std::uint8_t {
  Origin,   // Or a member that is asked only for what it holds.
  Fetcher,  // It gets a signed range, which cannot be cut up, from the origin.
  Owner,
  Relay,
};

class Body : public std::enable_shared_from_this<Body>, Pinned {
 public:
  explicit Body(ObjectKey key, Bytes trailers = {});
  ~Body();

  [[nodiscard]] const ObjectKey& key() const { return key_; }
  // Known from the start, or once a reply has told.
  [[nodiscard]] std::optional<std::uint64_t> length() const {
    const std::uint64_t length = length_.load(std::memory_order_acquire);
    return length == kNoEnd ? std::nullopt : std::optional(length);
  }
  [[nodiscard]] Bytes trailers() const { return length() ? Bytes(trailers_) : Bytes{}; }
  [[nodiscard]] Bytes validator() const { return key_.version.validator; }
  // Whole and in memory. It never changes again, so its readers take no lock.
  [[nodiscard]] bool is_settled() const { return settled_.load(std::memory_order_acquire); }
  [[nodiscard]] bool is_passing() const { return passing_; }
  [[nodiscard]] bool is_whole();
  [[nodiscard]] std::uint64_t held_bytes();
  [[nodiscard]] std::size_t filler_count(Source source);
  // The end of the `window` bytes ahead of the furthest reader that will come to `position`; 0 if none will.
  [[nodiscard]] std::uint64_t wanted_until(std::uint64_t position, std::uint64_t window);
  // The first byte from `first` on that is not held and that a reader has yet to pass; `most` at most.
  [[nodiscard]] std::uint64_t first_awaited(std::uint64_t first, std::uint64_t most);
  // Of a settled one.
  [[nodiscard]] std::string content();
  // Whether the origin can be asked for more of it.
  [[nodiscard]] bool is_resumable() const { return resumable_; }
  [[nodiscard]] bool has_ranges() const { return resumable_ && !ranges_ignored_ && length(); }
  [[nodiscard]] bool ignores_ranges() const { return ranges_ignored_; }
  // Null while it is only in memory.
  [[nodiscard]] BodyFile* file() const { return file_.load(std::memory_order_acquire); }
  // What the cache has paid for, as the eviction policy must know.
  [[nodiscard]] std::size_t memory_bytes() const { return memory_bytes_.load(std::memory_order_relaxed); }
  void count_memory(std::size_t bytes) { memory_bytes_.fetch_add(bytes, std::memory_order_relaxed); }
  // For the list of its segments, when they are in a file.
  void pay(Charge charge);

  // Does nothing if it is known.
  void set_length(std::uint64_t length, Bytes trailers = {});
  void add(const Segment& segment);
  void note_ranges_ignored();
  void start_passing();
  // No more of this version is to be had, but for what is on its way.
  void spoil();
  // How many of these bytes, which are being read, were fetched for that: from members, and from the origin.
  std::array<std::uint64_t, 2> take_unread(std::uint64_t bytes);

  // Against the digest in its URL, if that has one.
  enum class Digest : std::uint8_t { Unchecked, Checking, Matched };
  std::atomic<Digest> digest{Digest::Unchecked};

  Notifier progress;                  // For readers.
  Notifier room;                      // For fillers.
  std::atomic<disk::ObjectId> id{0};  // These two are unset until a disk is told of it.
  std::atomic<DiskTier*> tier{nullptr};
  std::atomic<bool> is_new_to_cluster{false};  // No earlier owner is likely to hold what we lack.
  std::atomic<bool> is_striped{false};         // Its gaps are filled from the members that own them.

 private:
  friend class BodyFile;
  friend class Claim;
  friend class Cursor;

  // What a reader has yet to read.
  struct Want {
    sdp::ListHook hook;
    std::uint64_t position = 0;
    std::uint64_t end = kNoEnd;
  };
  // What a filler is about to bring.
  struct Lease {
    sdp::ListHook hook;
    std::uint64_t position = 0;
    std::uint64_t end = 0;      // Other fillers keep out up to here.
    std::uint64_t reach = 0;    // The end of its reply, which may be further.
    std::uint64_t horizon = 0;  // A reader this far ahead does better to wait than to ask the origin.
    TimePoint stands_in_until;  // For other lifelines that have its reach.
    Source source = Source::Origin;
    bool has_reply = false;  // Until then, its request may yet be refused.
    bool is_parked = false;  // It brings nothing unless it is called on.
    bool is_needed = false;  // It has been, by someone who cannot ask the origin.
  };

  // The rest need the lock.
  [[nodiscard]] bool brings_soon(const Lease& lease, std::uint64_t position) const;
  [[nodiscard]] bool is_coming(std::uint64_t position, Source furthest) const;
  [[nodiscard]] bool is_in_use() const { return !wants_.empty() || !leases_.empty(); }
  void on_user_left();
  void settle_if_whole();

  std::mutex mutex_;
  Segments segments_;
  sdp::List<Want, &Want::hook> wants_;
  sdp::List<Lease, &Lease::hook> leases_;
  ObjectKey key_;
  std::string trailers_;
  Charge charge_;
  std::atomic<BodyFile*> file_{nullptr};  // Owned.
  std::atomic<std::uint64_t> length_;
  std::array<std::atomic<std::uint64_t>, 2> unread_bytes_{};
  std::atomic<std::size_t> memory_bytes_{0};
  std::atomic<bool> settled_{false};
  std::atomic<bool> passing_{false};
  std::atomic<bool> resumable_;
  std::atomic<bool> ranges_ignored_{false};
};

}  // namespace proxy::store
