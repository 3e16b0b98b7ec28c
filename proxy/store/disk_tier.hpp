// A disk behind the store: it saves entries, and brings them back when memory no longer has them.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <deque>

#include "proxy/disk/disk.hpp"
#include "proxy/disk/file.hpp"
#include "proxy/io/job.hpp"
#include "proxy/store/body.hpp"
#include "proxy/store/description.hpp"
#include "proxy/store/index.hpp"
#include "proxy/store/migration.hpp"

namespace proxy::store {

class Store;

// A question to the indexes, for which any number of jobs may wait.
struct Inquiry {
  // False if a disk is too slow to wait for.
  Task<bool> wait(Job& job);

  std::mutex mutex;
  std::vector<EntryPtr> entries;  // Under that lock, until it is `answered`.
  std::atomic<bool> found{false};
  bool awaits_failed_disk = false;
  std::atomic<bool> answered{false};
  Notifier on_answered;
};
using InquiryPtr = std::shared_ptr<Inquiry>;

// Calls `action` when its last copy goes, which is also what becomes of work that an index drops.
template <class Action>
std::shared_ptr<void> at_last(Action action) {
  return {nullptr, [action = std::move(action)](void*) { action(); }};
}

class DiskTier final : disk::Disk::Owner, Pinned {
 public:
  // Throws std::runtime_error if the directory is not ours to use.
  DiskTier(Store& store, const std::filesystem::path& path, std::uint64_t limit,
           const disk::Health::Log& log);
  ~DiskTier();

  // The store calls these under its lock, so that the index takes changes in the same order as memory.
  // Each keeps `pending` until it has done its part of the inquiry.
  void look_up(Bytes key, Ticket ticket, const InquiryPtr& inquiry, const std::shared_ptr<void>& pending);
  void purge(Bytes key, const InquiryPtr& inquiry, const std::shared_ptr<void>& pending);
  void save(const Entry& entry);
  void remove(disk::ObjectId id);
  [[nodiscard]] bool may_come_to_have(Bytes key) { return unsaved_bytes_ > 0 || disk.keys.may_have(key); }

  enum class Use : std::uint8_t { Hit, Fill, ByMember };
  void note_use(disk::ObjectId id, Use use);
  [[nodiscard]] bool would_take(std::uint64_t bytes, std::uint64_t length) const;
  void give_file(const std::shared_ptr<Body>& body, disk::ObjectId id = 0);
  // Null unless it is in memory and has a file.
  std::shared_ptr<Body> live_body(disk::ObjectId id);
  void record_hits(disk::Catalog& catalog) override;
  void close_idle_files() override;

  // For a body's file.
  std::shared_ptr<disk::File> open_file(disk::ObjectId id, bool make_if_missing, bool is_bulk = false);
  // For a moment, so that the next hit need not wait for a thread to open it.
  void keep_open(const std::shared_ptr<disk::File>& file);
  void on_body_gone(disk::ObjectId id);

  Store& store;
  std::atomic<std::size_t> blocks_ahead{0};  // Of readers.

 private:
  void before_shrinking(disk::Record record) override;
  void migrate(disk::Catalog& catalog, const disk::Directory& directory) override {
    migrate_stripes(catalog, directory);
  }
  void copy_own_stripes(const disk::Record& record, const disk::File& from, Ticket ticket);
  bool is_in_use(disk::ObjectId id) override;
  void on_removed(const disk::Summary& object) override;
  void on_index_closed() override;
  std::shared_ptr<Entry> load(disk::Catalog& catalog, disk::ObjectId id);
  std::shared_ptr<Body> body_of(const disk::Record& record, const Description& description);

  std::mutex mutex_;  // Nothing is called, and no body destroyed, under it.
  boost::unordered_flat_map<disk::ObjectId, std::weak_ptr<Body>> live_;
  std::deque<std::shared_ptr<disk::File>> idle_files_;
  std::atomic<std::size_t> unsaved_bytes_{0};
  std::atomic<std::size_t> purges_{0};  // Under way.
  Shards<boost::unordered_flat_map<disk::ObjectId, disk::Use>> uses_;

 public:
  disk::Disk disk;
};

}  // namespace proxy::store
