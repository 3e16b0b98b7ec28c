// The index on disk: which objects there are, which extents each has, and which should go first.
// It is for one thread, and every call may wait for the disk or throw: see with_sql_faults().
#pragma once

#include <functional>

#include "proxy/disk/sql.hpp"

namespace proxy::disk {

struct Summary {
  ObjectId id = 0;
  std::string key;
  std::optional<std::uint64_t> length;
  std::uint64_t held_bytes = 0;
  std::uint64_t hits = 0;
  bool in_file = false;
  bool has_head = true;
};

// What has been done with an object since the index last heard.
struct Use {
  std::uint64_t hits = 0;
  std::int64_t own_ms = 0;     // When this member last read or filled it; 0 if it has not.
  std::int64_t shared_ms = 0;  // When another last read it.
};

enum class SortBy : std::uint8_t { Size, Hits, Key };

class Catalog : Pinned {
 public:
  static constexpr std::size_t kVariantsMax = 16;

  struct Totals {
    std::uint64_t objects = 0;
    std::uint64_t bytes = 0;  // Of the index and the files together.
  };

  // Changes last once commit() has returned. `on_removed` hears of each object that goes, for any reason.
  Catalog(const std::filesystem::path& file, std::function<void(const Summary&)> on_removed);

  // With `durably`, they also outlast a power cut.
  void commit(bool durably);
  // In place of the object with that id, or with that key and variant. Leaves its extents alone.
  // False if the id was there already.
  bool save(const Record& record, std::int64_t now_ms);
  // Does nothing if the object has gone.
  void add_extent(ObjectId id, const Extent& extent);
  void remove_extent(ObjectId id, std::uint64_t first);
  void add_use(ObjectId id, const Use& use);
  void remove(ObjectId id);
  // Removes the idle objects that were used longest ago, until about `bytes` are free, and returns how many.
  // `before_shrinking` hears of one whose own stripes are still being read by other members.
  std::size_t evict(std::uint64_t bytes, std::uint64_t limit, const std::function<bool(ObjectId)>& in_use,
                    const std::function<void(Record)>& before_shrinking);

  // Format 1's tables are brought up to date on opening. Its stripes are the caller's to migrate.
  bool has_format_1_stripes();
  std::vector<ObjectId> format_1_stripes();
  void note_migrated();

  // Newest first.
  std::vector<ObjectId> with_key(Bytes key);
  std::vector<ObjectId> with_prefix(Bytes prefix, std::size_t most);
  // In order of id.
  std::vector<Summary> after(ObjectId id, std::size_t most);
  std::vector<Summary> list(Bytes prefix, SortBy order, std::size_t most);
  std::optional<Summary> summary(ObjectId id);
  // Unset if it is missing, or does not match its checksum.
  std::optional<Record> load(ObjectId id);
  ObjectId last_id();
  Totals totals();

 private:
  void begin();

  Database database_;
  std::function<void(const Summary&)> on_removed_;
};

}  // namespace proxy::disk
