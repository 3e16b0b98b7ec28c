// The disk behind the store: it saves entries, and brings them back when memory no longer has them.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <deque>

#include "proxy/store/body.hpp"
#include "proxy/store/description.hpp"
#include "proxy/store/index.hpp"
#include "proxy/store/migration.hpp"
#include "proxy/disk/disk.hpp"
#include "proxy/disk/file.hpp"
#include "proxy/io/job.hpp"

namespace proxy::store {

class Store;

// A question to the index, for which any number of jobs may wait.
struct Inquiry {
  // False if the disk is too slow to wait for.
  Task<bool> wait(Job& job);

  std::vector<EntryPtr> entries;  // These two are written once, before `answered`.
  bool found = false;
  std::atomic<bool> answered{false};
  Notifier on_answered;
};
using InquiryPtr = std::shared_ptr<Inquiry>;

class DiskTier final : disk::Disk::Owner, Pinned {
 public:
  // Throws std::runtime_error if the directory is not ours to use.
  DiskTier(Store& store, const std::filesystem::path& path, std::uint64_t limit,
           const disk::Health::Log& log);
  ~DiskTier();

  // The store calls these under its lock, so that the index takes changes in the same order as memory.
  // Null if the disk has nothing for this key.
  InquiryPtr look_up(Bytes key, Ticket ticket);
  void save(const Entry& entry);
  void remove(disk::ObjectId id);
  // Null if there is nothing to wait for.
  InquiryPtr purge(Bytes key);

  enum class Use : std::uint8_t { Hit, Fill, ByMember };
  void note_use(disk::ObjectId id, Use use);
  [[nodiscard]] bool would_take(std::uint64_t bytes, std::uint64_t length) const;
  void give_file(const std::shared_ptr<Body>& body, disk::ObjectId id = 0);
  // Null unless it is in memory and has a file.
  std::shared_ptr<Body> live_body(disk::ObjectId id);
  void record_hits(disk::Catalog& catalog) override;
  void close_idle_files() override;

  // For a body's file.
  std::shared_ptr<disk::File> open_file(disk::ObjectId id, bool make_if_missing);
  // For a moment, so that the next hit need not wait for a thread to open it.
  void keep_open(const std::shared_ptr<disk::File>& file);
  void on_body_gone(disk::ObjectId id);

  Store& store;

 private:
  void before_shrinking(disk::Record record) override;
  void migrate(disk::Catalog& catalog, const disk::Directory& directory) override { migrate_stripes(catalog, directory); }
  void copy_own_stripes(const disk::Record& record, const disk::File& from, Ticket ticket);
  bool is_in_use(disk::ObjectId id) override;
  void on_removed(const disk::Summary& object) override;
  void on_index_closed() override;
  std::shared_ptr<Entry> load(disk::Catalog& catalog, disk::ObjectId id);
  std::shared_ptr<Body> body_of(const disk::Record& record, const Description& description);

  std::mutex mutex_;  // Nothing is called, and no body destroyed, under it.
  boost::unordered_flat_map<disk::ObjectId, std::weak_ptr<Body>> live_;
  boost::unordered_flat_map<std::string, std::weak_ptr<Inquiry>, TextHash, std::equal_to<>> lookups_;
  std::deque<std::shared_ptr<disk::File>> idle_files_;
  std::atomic<std::size_t> unsaved_bytes_{0};
  std::atomic<std::size_t> purges_{0};  // Under way.
  Shards<boost::unordered_flat_map<disk::ObjectId, disk::Use>> uses_;

 public:
  disk::Disk disk;
};

}  // namespace proxy::store
