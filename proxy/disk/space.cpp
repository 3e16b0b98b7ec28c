// The part of Disk that keeps it within its limit.
#include <sys/statvfs.h>

#include "proxy/disk/disk.hpp"

namespace proxy::disk {
namespace {
// Left free on the file system, for the index's journal and for whatever else lives there.
constexpr std::uint64_t kMarginBytesMax = std::uint64_t{256} << 20;
// Evicted beyond what is needed, so that a fill need not ask for each block.
constexpr std::uint64_t kSlackBytesMax = std::uint64_t{64} << 20;
}  // namespace

void Disk::measure() {
  struct statvfs system{};
  if (statvfs(directory.path().c_str(), &system) != 0) fail("measure " + directory.path().string());
  const Catalog::Totals totals = catalog_->totals();
  const std::uint64_t attainable = totals.bytes + (system.f_bavail * system.f_frsize);
  const std::uint64_t margin = std::min(kMarginBytesMax, system.f_blocks * system.f_frsize / 20);
  if (!default_limit_) default_limit_ = attainable / 2;
  whole_limit_ = configured_limit_ != 0 ? configured_limit_.load() : *default_limit_ + (aside_at_start_ / 2);
  limit_ = whole_limit_ - std::min<std::uint64_t>(whole_limit_, aside_);
  room_ = std::min<std::uint64_t>(limit_, attainable - std::min(attainable, margin));
  used_ = totals.bytes;
  objects_ = totals.objects;
}

bool Disk::make_room(Catalog& catalog, std::uint64_t bytes) {
  const auto excess = [&] {
    const std::uint64_t wanted = catalog.totals().bytes + reserved_ + bytes;
    return wanted - std::min<std::uint64_t>(wanted, room_);
  };
  if (excess() == 0) return true;
  owner_.record_hits(catalog);
  const std::uint64_t slack = std::min(room_ / 100, kSlackBytesMax);
  const auto is_in_use = [this](ObjectId id) { return owner_.is_in_use(id); };
  const auto shrink = [this](Record record) { owner_.before_shrinking(std::move(record)); };
  // Other writers reserve meanwhile, and may take what one round has freed.
  for (std::size_t evicted = 1; evicted > 0;) {
    evicted = catalog.evict(excess() + slack, limit_, is_in_use, shrink);
    evictions_ += evicted;
    if (excess() == 0) return true;
  }
  if (room_ < limit_)
    health.on_fault(Health::Write, "the file system of " + directory.path().string() + " is full");
  return false;
}

std::shared_ptr<void> Disk::reserve(std::uint64_t bytes) {
  bool fits = (reserved_ += bytes) + used_ <= room_;
  // Counted as used until the next measure() knows better.
  std::shared_ptr<void> held(this, [this, bytes](void*) {
    used_ += bytes;
    reserved_ -= bytes;
  });
  if (!fits) await_index([&](Catalog& catalog) { fits = make_room(catalog, 0); });
  return fits ? held : nullptr;
}

void Disk::set_aside(std::uint64_t bytes) {
  std::call_once(knows_aside_, [&] { aside_at_start_ = bytes; });
  if (aside_.exchange(bytes) != bytes) remeasure();
}

void Disk::set_limit(std::uint64_t limit) {
  configured_limit_ = limit;
  remeasure();
}

void Disk::remeasure() {
  on_index([this](Catalog& catalog) {
    measure();
    make_room(catalog, 0);
  });
}

}  // namespace proxy::disk
