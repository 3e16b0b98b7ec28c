#include "proxy/store/migration.hpp"

#include <boost/algorithm/string/erase.hpp>

#include "proxy/disk/file.hpp"
#include "proxy/store/body.hpp"
#include "proxy/store/description.hpp"

namespace proxy::store {
namespace {

std::optional<disk::Record> find_copy(disk::Catalog& catalog, const disk::Record& stripes) {
  for (const disk::ObjectId id : catalog.with_key(stripes.key)) {
    auto record = catalog.load(id);
    const auto description = record && !record->content ? read_description(*record) : std::nullopt;
    if (description && description->version.id == stripes.variant) return record;
  }
  return std::nullopt;
}

// Writes only what the copy lacks, so nothing that the index names is touched.
void join_to_copy(disk::Catalog& catalog, const disk::Directory& directory, const disk::Record& stripes,
                  const disk::Record& copy) {
  Segments held;
  for (const disk::Extent& extent : copy.extents)
    held.put({.first = extent.first, .end = extent.first + extent.count, .checksum = extent.checksum});
  const disk::File from(directory.file_of(stripes.id), false);
  const disk::File to(directory.file_of(copy.id), true);
  std::string bytes(disk::kBlockBytes, '\0');
  for (const disk::Extent& extent : stripes.extents) {
    const std::uint64_t end = extent.first + extent.count;
    const bool adds = held.next_gap(extent.first, end) < end && from.load(stripes.id, extent, bytes.data());
    for (std::uint64_t at = extent.first, until = 0; at < end; at = until) {
      const Segment* there = held.at(at);
      until = there != nullptr ? there->end : std::min(end, held.next_start(at));
      if (there != nullptr) {
        catalog.add_extent(copy.id,
                           {there->first, until - there->first, there->checksum});  // No longer a copy.
      } else if (adds) {
        const Bytes run = Bytes(bytes).substr(at - extent.first, until - at);
        to.write(at, run);
        catalog.add_extent(copy.id, {at, run.size(), disk::checksum(copy.id, at, run)});
      }
    }
  }
  to.sync();
}

void migrate_one(disk::Catalog& catalog, const disk::Directory& directory, disk::ObjectId id) {
  auto stripes = catalog.load(id);
  auto description = stripes ? read_description(*stripes) : std::nullopt;
  if (!description) return catalog.remove(id);
  boost::erase_first(stripes->key, "#stripes");
  if (const auto copy = find_copy(catalog, *stripes)) {
    try {
      join_to_copy(catalog, directory, *stripes, *copy);
      return catalog.remove(id);
    } catch (
        const disk::Fault&) {  // NOLINT(bugprone-empty-catch): on a full disk, it stays an object of its own.
    }
  }
  description->version.id = stripes->variant;
  const auto entry = entry_without_head(description->version);
  entry->body = std::make_shared<Body>(ObjectKey{stripes->key, description->version});
  stripes->description = describe(*entry);
  stripes->is_striped = true;
  stripes->has_head = false;
  catalog.save(*stripes, 0);
}

}  // namespace

void migrate_stripes(disk::Catalog& catalog, const disk::Directory& directory) {
  if (!catalog.has_format_1_stripes()) return;
  for (const disk::ObjectId id : catalog.format_1_stripes()) {
    migrate_one(catalog, directory, id);
    catalog.commit(false);
  }
  catalog.note_migrated();
}

}  // namespace proxy::store
