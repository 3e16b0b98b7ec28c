// The part of DiskTier that keeps a member's own stripes when its copy of the whole is evicted. They move to
// a new file, because cutting holes in the old one would change pages that are still being sent.
#include "proxy/store/body_file.hpp"
#include "proxy/store/disk_tier.hpp"
#include "proxy/store/store.hpp"

namespace proxy::store {

void DiskTier::before_shrinking(disk::Record record) {
  std::erase_if(record.extents, [](const disk::Extent& extent) { return extent.is_copy; });
  const Ticket ticket = store.ticket();
  if (record.extents.empty() || disk.is_winding_up() || purges_ > 0) return;
  try {
    const auto file = open_file(record.id, false);
    // By way of the index, so that the old object has gone by then.
    disk.on_index([this, record = std::move(record), file, ticket](disk::Catalog&) {
      disk.on_reader([this, record, file, ticket] { copy_own_stripes(record, *file, ticket); });
    });
  } catch (const disk::Fault& fault) {
    disk.health.on_loss(disk::Health::Read, fault.what());
  }
}

void DiskTier::copy_own_stripes(const disk::Record& record, const disk::File& from, Ticket ticket) try {
  const auto description = read_description(record);
  if (!description || description->version.id.empty()) return;
  const Store::Opened opened =
      store.open_or_create({.key = {record.key, description->version}, .ticket = ticket});
  Body& body = *opened.stored.entry->body;
  for (const disk::Extent& extent : record.extents) {
    if (body.file() == nullptr || body.is_passing() || disk.is_winding_up()) return;
    const auto piece = std::make_shared<Piece>(extent.count, Charge());
    if (!from.load(record.id, extent, piece->data())) continue;
    body.pay(store.make_room(body, Segments::kBytesEach));
    body.file()->add_and_write({extent.first, extent.first + extent.count, Segment::Transient, piece});
  }
} catch (const disk::Fault& fault) {
  disk.health.on_loss(disk::Health::Read, fault.what());
}

}  // namespace proxy::store
