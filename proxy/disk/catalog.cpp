#include "proxy/disk/catalog.hpp"

#include <algorithm>

namespace proxy::disk {
namespace {

constexpr std::uint64_t kPageBytes = 4096;

// No memory map, since a failing disk would then be a signal and not an error.
constexpr const char* kSchema = R"sql(
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA page_size = 4096;
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
PRAGMA journal_size_limit = 4194304;
PRAGMA synchronous = NORMAL;
PRAGMA cell_size_check = ON;
PRAGMA temp_store = MEMORY;
PRAGMA cache_size = -4096;
BEGIN;
CREATE TABLE IF NOT EXISTS objects (
  id INTEGER PRIMARY KEY, key BLOB, variant BLOB, length INTEGER, in_file INTEGER, held_bytes INTEGER,
  file_bytes INTEGER DEFAULT 0, hits INTEGER DEFAULT 0, rank_ms INTEGER,
  small_and_hot INTEGER AS (hits > 0 AND coalesce(length, held_bytes) <= 8388608));
CREATE INDEX IF NOT EXISTS by_key ON objects (key);
CREATE INDEX IF NOT EXISTS by_rank ON objects (small_and_hot, rank_ms);
CREATE TABLE IF NOT EXISTS contents (id INTEGER PRIMARY KEY, checksum INTEGER, description BLOB, content BLOB);
CREATE TABLE IF NOT EXISTS extents (
  id INTEGER, first INTEGER, count INTEGER, checksum INTEGER, PRIMARY KEY (id, first)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS totals (objects INTEGER, file_bytes INTEGER, small_and_hot_bytes INTEGER);
INSERT INTO totals SELECT 0, 0, 0 WHERE NOT EXISTS (SELECT * FROM totals);
CREATE TRIGGER IF NOT EXISTS on_insert AFTER INSERT ON objects BEGIN
  UPDATE totals SET objects = objects + 1;
END;
CREATE TRIGGER IF NOT EXISTS on_update AFTER UPDATE ON objects BEGIN
  UPDATE totals SET file_bytes = file_bytes + new.file_bytes - old.file_bytes, small_and_hot_bytes = small_and_hot_bytes
    + new.small_and_hot * (new.held_bytes + 1024) - old.small_and_hot * (old.held_bytes + 1024);
END;
CREATE TRIGGER IF NOT EXISTS on_delete AFTER DELETE ON objects BEGIN
  UPDATE totals SET objects = objects - 1, file_bytes = file_bytes - old.file_bytes,
    small_and_hot_bytes = small_and_hot_bytes - old.small_and_hot * (old.held_bytes + 1024);
  DELETE FROM contents WHERE id = old.id;
  DELETE FROM extents WHERE id = old.id;
END;
COMMIT;
)sql";

// A new index goes this way too. Format 1 ranked a copy below zero, and what had been hit a day later.
constexpr const char* kToFormat2 = R"sql(
BEGIN;
ALTER TABLE objects ADD COLUMN shared_ms INTEGER DEFAULT 0;
ALTER TABLE objects ADD COLUMN is_striped INTEGER DEFAULT 0;
ALTER TABLE objects ADD COLUMN has_head INTEGER DEFAULT 1;
ALTER TABLE extents ADD COLUMN is_copy INTEGER DEFAULT 0;
UPDATE extents SET is_copy = 1 WHERE id IN (SELECT id FROM objects WHERE rank_ms < 0);
UPDATE objects SET is_striped = rank_ms < 0, rank_ms = rank_ms + (rank_ms < 0) * (1 << 60) - (hits > 0) * 86400000
  WHERE rank_ms < 0 OR hits > 0;
PRAGMA user_version = 1;
COMMIT;
)sql";

#define SUMMARIES "SELECT id, key, length, held_bytes, hits, in_file, has_head FROM objects "

std::optional<std::uint64_t> optional_number(const Rows& row, int column) {
  return row.is_null(column) ? std::nullopt : std::optional(row.number(column));
}

std::vector<Summary> summaries(Rows&& rows) {
  std::vector<Summary> all;
  while (rows.next()) {
    all.push_back({rows.number(0), rows.bytes(1), optional_number(rows, 2), rows.number(3), rows.number(4),
                   rows.number(5) != 0, rows.number(6) != 0});
  }
  return all;
}

std::vector<ObjectId> ids(Rows&& rows) {
  std::vector<ObjectId> all;
  while (rows.next()) all.push_back(rows.number(0));
  return all;
}

// The least text above all that start with `prefix`.
std::string past(Bytes prefix) {
  std::string bound(prefix.substr(0, prefix.find_last_not_of('\xff') + 1));
  if (bound.empty()) return "\xff";
  ++bound.back();
  return bound;
}

std::uint64_t in_whole_pages(std::uint64_t bytes) {
  return (bytes + kPageBytes - 1) / kPageBytes * kPageBytes;
}

}  // namespace

Catalog::Catalog(const std::filesystem::path& file, std::function<void(const Summary&)> on_removed)
    : database_(file), on_removed_(std::move(on_removed)) {
  database_.exec(kSchema);
  if (database_.run("PRAGMA user_version") == 0) database_.exec(kToFormat2);
}

bool Catalog::has_format_1_stripes() { return database_.run("PRAGMA user_version") == 1; }

std::vector<ObjectId> Catalog::format_1_stripes() {
  return ids(database_.query("SELECT id FROM objects WHERE instr(key, ?) > 0", Bytes("#stripes")));
}

void Catalog::note_migrated() { database_.exec("PRAGMA user_version = 2"); }

void Catalog::begin() {
  if (!database_.in_transaction()) database_.run("BEGIN");
}

void Catalog::commit(bool durably) {
  if (database_.in_transaction()) database_.run("COMMIT");
  if (durably) database_.run("PRAGMA wal_checkpoint");
}

bool Catalog::save(const Record& record, std::int64_t now_ms) {
  begin();
  const bool is_new = !summary(record.id);
  const std::uint64_t held = record.content ? record.content->size() : 0;
  database_.run(
      "INSERT INTO objects (id, key, variant, length, in_file, held_bytes, rank_ms, is_striped, has_head) "
      "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET (key, variant, length, is_striped, "
      "has_head) = "
      "(excluded.key, excluded.variant, excluded.length, excluded.is_striped, excluded.has_head)",
      record.id, record.key, record.variant, record.length, !record.content, held, now_ms, record.is_striped,
      record.has_head);
  database_.run("REPLACE INTO contents VALUES (?, ?, ?, ?)", record.id, checksum(record), record.description,
                record.content);
  const auto replaced =
      ids(database_.query("SELECT id FROM objects WHERE key = ? AND variant = ? AND id != ?", record.key,
                          record.variant, record.id));
  for (const ObjectId id : replaced) remove(id);
  if (const auto variants = with_key(record.key); variants.size() > kVariantsMax) remove(variants.back());
  return is_new;
}

void Catalog::add_extent(ObjectId id, const Extent& extent) {
  remove_extent(id, extent.first);
  const bool exists = database_.run(
                          "UPDATE objects SET held_bytes = held_bytes + ?, file_bytes = file_bytes + ? WHERE "
                          "id = ? RETURNING 1",
                          extent.count, in_whole_pages(extent.count), id) != 0;
  if (exists)
    database_.run("INSERT INTO extents VALUES (?, ?, ?, ?, ?)", id, extent.first, extent.count,
                  extent.checksum, extent.is_copy);
}

void Catalog::remove_extent(ObjectId id, std::uint64_t first) {
  begin();
  const std::uint64_t count =
      database_.run("DELETE FROM extents WHERE id = ? AND first = ? RETURNING count", id, first);
  if (count == 0) return;
  database_.run("UPDATE objects SET held_bytes = held_bytes - ?, file_bytes = file_bytes - ? WHERE id = ?",
                count, in_whole_pages(count), id);
}

void Catalog::add_use(ObjectId id, const Use& use) {
  begin();
  if (use.own_ms != 0)
    database_.run("UPDATE objects SET hits = hits + ?, rank_ms = ? WHERE id = ?", use.hits, use.own_ms, id);
  if (use.shared_ms != 0) database_.run("UPDATE objects SET shared_ms = ? WHERE id = ?", use.shared_ms, id);
}

void Catalog::remove(ObjectId id) {
  const auto removed = summary(id);
  if (!removed) return;
  begin();
  database_.run("DELETE FROM objects WHERE id = ?", id);
  on_removed_(*removed);
}

std::size_t Catalog::evict(std::uint64_t bytes, std::uint64_t limit,
                           const std::function<bool(ObjectId)>& in_use,
                           const std::function<void(Record)>& before_shrinking) {
  struct Candidate {
    ObjectId id = 0;
    std::uint64_t rank = UINT64_MAX;
  };
  const auto first_idle = [&](bool small_and_hot) {
    Rows rows = database_.query("SELECT id, rank_ms FROM objects WHERE small_and_hot = ? ORDER BY rank_ms",
                                small_and_hot);
    while (rows.next()) {
      if (!in_use(rows.number(0))) return Candidate{rows.number(0), rows.number(1)};
    }
    return Candidate{};
  };
  const std::uint64_t before = totals().bytes;
  std::size_t count = 0;
  while (totals().bytes + bytes > before) {
    // A tenth of the disk is theirs, so that one huge object cannot flush them.
    const bool spared = database_.run("SELECT small_and_hot_bytes FROM totals") <= limit / 10;
    const Candidate victim =
        std::ranges::min(first_idle(false), spared ? Candidate{} : first_idle(true), {}, &Candidate::rank);
    if (victim.id == 0) break;
    if (!summary(victim.id)) throw DamagedIndex("the index: an object is ranked but missing");
    const bool is_still_shared =
        database_.run(
            "SELECT 1 FROM objects WHERE small_and_hot IN (0, 1) AND rank_ms > ? AND rank_ms < "
            "(SELECT shared_ms FROM objects WHERE id = ?) LIMIT 1",
            victim.rank, victim.id) != 0;
    std::optional<Record> record = is_still_shared ? load(victim.id) : std::nullopt;
    if (record && std::ranges::none_of(record->extents, &Extent::is_copy)) {
      begin();
      database_.run("UPDATE objects SET rank_ms = shared_ms WHERE id = ?", victim.id);
      continue;
    }
    if (record) before_shrinking(std::move(*record));
    remove(victim.id);
    ++count;
  }
  return count;
}

std::vector<ObjectId> Catalog::with_key(Bytes key) {
  return ids(database_.query("SELECT id FROM objects WHERE key = ? ORDER BY id DESC", key));
}

std::vector<ObjectId> Catalog::with_prefix(Bytes prefix, std::size_t most) {
  return ids(database_.query("SELECT id FROM objects WHERE key >= ? AND key < ? LIMIT ?", prefix,
                             past(prefix), most));
}

std::vector<Summary> Catalog::after(ObjectId id, std::size_t most) {
  return summaries(database_.query(SUMMARIES "WHERE id > ? ORDER BY id LIMIT ?", id, most));
}

std::vector<Summary> Catalog::list(Bytes prefix, SortBy order, std::size_t most) {
  constexpr std::array kQueries{SUMMARIES "WHERE key >= ? AND key < ? ORDER BY held_bytes DESC LIMIT ?",
                                SUMMARIES "WHERE key >= ? AND key < ? ORDER BY hits DESC LIMIT ?",
                                SUMMARIES "WHERE key >= ? AND key < ? ORDER BY key LIMIT ?"};
  return summaries(database_.query(kQueries.at(static_cast<std::size_t>(order)), prefix, past(prefix), most));
}

std::optional<Summary> Catalog::summary(ObjectId id) {
  auto found = summaries(database_.query(SUMMARIES "WHERE id = ?", id));
  return found.empty() ? std::nullopt : std::optional(std::move(found.front()));
}

std::optional<Record> Catalog::load(ObjectId id) {
  Rows row = database_.query(
      "SELECT key, variant, description, length, content, checksum, is_striped, has_head FROM objects "
      "JOIN contents USING (id) WHERE id = ?",
      id);
  if (!row.next()) return std::nullopt;
  Record record{id, row.bytes(0), row.bytes(1),       row.bytes(2),      optional_number(row, 3),
                {}, {},           row.number(6) != 0, row.number(7) != 0};
  if (!row.is_null(4)) record.content = row.bytes(4);
  if (checksum(record) != row.number(5)) return std::nullopt;
  Rows extents =
      database_.query("SELECT first, count, checksum, is_copy FROM extents WHERE id = ? ORDER BY first", id);
  const std::uint64_t length = record.length.value_or(kObjectBytesMax);
  for (std::uint64_t end = 0; extents.next();) {
    // The rest of what a damaged row could get wrong is caught by the extent's own checksum.
    const Extent extent{extents.number(0), extents.number(1), extents.number(2), extents.number(3) != 0};
    if (extent.first < end || extent.first >= length || extent.count == 0 ||
        extent.count > std::min(length - extent.first, kBlockBytes))
      continue;
    end = extent.first + extent.count;
    record.extents.push_back(extent);
  }
  return record;
}

ObjectId Catalog::last_id() { return database_.run("SELECT max(id) FROM objects"); }

Catalog::Totals Catalog::totals() {
  const std::uint64_t pages = database_.run("PRAGMA page_count") - database_.run("PRAGMA freelist_count");
  return {database_.run("SELECT objects FROM totals"),
          (pages * kPageBytes) + database_.run("SELECT file_bytes FROM totals")};
}

}  // namespace proxy::disk
