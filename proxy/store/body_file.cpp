#include "proxy/store/body_file.hpp"

#include <thread>

#include "proxy/store/disk_tier.hpp"
#include "proxy/store/store.hpp"

namespace proxy::store {
namespace {
// Asking what the page cache has costs three calls, and a little for each page.
constexpr std::uint64_t kViewBytesMax = 4 * disk::kBlockBytes;
constexpr std::uint64_t kFastViewBytesMax = 16 * disk::kBlockBytes;
// It grows each time that a reader has to wait, and so comes to match the disk's speed.
constexpr std::uint64_t kReadAheadBytesMin = 4 * disk::kBlockBytes;
constexpr std::uint64_t kReadAheadBytesMax = 12 * disk::kBlockBytes;
// Stripes land out of order.
constexpr std::uint64_t kStripesKeptAheadBytes = 40 * disk::kBlockBytes;
// For each disk, read ahead or kept after their write. As many again may be read for those who are waiting.
constexpr std::size_t kBlocksAheadMax = 48;
constexpr std::uint64_t kBulkBytesMin = 8 * disk::kBlockBytes;
// What was loaded this lately is taken to be in the page cache. So a reader always gets on, even where the
// kernel will not say.
constexpr auto kStaysLoaded = std::chrono::milliseconds(250);
constexpr auto kShortagePause = std::chrono::milliseconds(20);
}  // namespace

void BodyFile::attach(Body& body, DiskTier& tier, disk::ObjectId id) {
  const std::scoped_lock lock(body.mutex_);
  body.id = id;
  body.tier = &tier;
  body.file_.store(new BodyFile(body, tier), std::memory_order_release);
}

BodyFile::~BodyFile() {
  tier_.blocks_ahead -= with_pieces_.size();
  tier_.on_body_gone(body_.id);
}

bool BodyFile::is_bulk() const { return body_.length().value_or(0) > kBulkBytesMin; }

bool BodyFile::is_wanted_soon(const Segment& segment) const {
  return is_wanted_within(segment, body_.is_striped ? kStripesKeptAheadBytes : kReadAheadBytesMax);
}

bool BodyFile::is_wanted_within(const Segment& segment, std::uint64_t reach) const {
  return std::ranges::any_of(body_.wants_, [&](const Body::Want& want) {
    return want.position < segment.end && segment.first < std::min(want.end, want.position + reach);
  });
}

void BodyFile::keep_piece(Segment& segment, std::shared_ptr<Piece> piece) {
  if (!is_wanted_soon(segment)) return;
  segment.piece = std::move(piece);
  with_pieces_.push_back(segment.first);
  ++tier_.blocks_ahead;
}

void BodyFile::drop_unwanted_pieces() {
  tier_.blocks_ahead -= std::erase_if(with_pieces_, [this](std::uint64_t first) {
    Segment* segment = body_.segments_.at(first);
    if (segment == nullptr || segment->place != Segment::Unchecked) return true;
    if (!is_wanted_soon(*segment)) segment->piece.reset();
    return !segment->piece;
  });
}

bool BodyFile::is_in_use() {
  const std::scoped_lock lock(body_.mutex_);
  return body_.is_in_use() || writes_ > 0;
}

void BodyFile::rest() {
  if (held_ && !body_.passing_) tier_.keep_open(held_);
  held_.reset();
}

std::shared_ptr<disk::File> BodyFile::open() {
  const std::scoped_lock one_at_a_time(opening_);
  std::unique_lock lock(body_.mutex_);
  auto file = open_.lock();
  const bool is_new = !file;
  lock.unlock();
  if (is_new) file = tier_.open_file(body_.id, !body_.passing_, is_bulk());
  const disk::File::Stamp stamp = file->stamp();
  lock.lock();
  const bool changed = is_new ? stamp_ && stamp_ != stamp : stamp.size < written_end_;
  if (is_new) stamp_ = stamp;
  if (is_new || changed) written_end_ = stamp.size;
  open_ = held_ = file;
  if (!body_.is_in_use()) rest();
  lock.unlock();
  if (changed) distrust();
  return file;
}

void BodyFile::distrust(std::uint64_t first, std::uint64_t count) {
  const std::scoped_lock lock(body_.mutex_);
  for (std::uint64_t at = first; at - first < count && at != kNoEnd; at = body_.segments_.next_start(at)) {
    Segment* segment = body_.segments_.at(at);
    if (segment != nullptr && segment->place == Segment::Checked) segment->place = Segment::Unchecked;
  }
}

void BodyFile::write_kept() {
  const std::scoped_lock lock(body_.mutex_);
  for (auto& [first, segment] : body_.segments_) {
    body_.memory_bytes_ -= segment.piece->capacity();
    segment.place = Segment::Transient;
    start_write(segment);
  }
}

void BodyFile::write(std::uint64_t first, const Piece& piece) {
  const std::scoped_lock lock(body_.mutex_);
  Segment* segment = body_.segments_.at(first);
  if (segment != nullptr && segment->piece.get() == &piece && !body_.passing_) start_write(*segment);
}

void BodyFile::add_and_write(Segment segment) {
  {
    const std::scoped_lock lock(body_.mutex_);
    segment.end = body_.segments_.put(segment);
    if (segment.end == segment.first) return;
    ++writes_;
  }
  body_.progress.notify();
  run_write(segment);
}

void BodyFile::start_write(Segment& segment) {
  ++writes_;
  tier_.disk.on_writer([this, body = body_.shared_from_this(), segment] { run_write(segment); });
}

void BodyFile::run_write(const Segment& segment) {
  disk::Disk& disk = tier_.disk;
  const Bytes bytes(segment.piece->data(), segment.end - segment.first);
  const disk::Extent extent{segment.first, bytes.size(), disk::checksum(body_.id, segment.first, bytes),
                            segment.is_copy};
  std::optional<disk::File::Stamp> stamp;
  bool is_cached = false;
  try {
    if (auto space = !body_.passing_ && disk.may_write() ? disk.reserve(bytes.size()) : nullptr) {
      const auto file = open();
      is_cached = file->write(segment.first, bytes);
      stamp = file->stamp();
      disk.health.on_written();
      tier_.note_use(body_.id, DiskTier::Use::Fill);
      disk.on_index(
          [id = body_.id.load(), extent, space](disk::Catalog& catalog) { catalog.add_extent(id, extent); });
    }
  } catch (const disk::Fault& fault) {
    if (!body_.passing_) disk.health.on_fault(disk::Health::Write, fault.what());
  }
  if (!stamp) tier_.store.let_pass(body_);
  bool seal = false;
  {
    const std::scoped_lock lock(body_.mutex_);
    Segment* held = body_.segments_.at(segment.first);
    if (stamp && held != nullptr && held->piece == segment.piece) {
      *held = {segment.first, segment.end,     is_cached ? Segment::Checked : Segment::Unchecked,
               nullptr,       extent.checksum, Clock::now()};
      if (!is_cached && tier_.blocks_ahead < kBlocksAheadMax) keep_piece(*held, segment.piece);
      // A reader that has fallen behind the fill is still on the first pass.
      if (!is_cached && !held->piece && is_wanted_within(*held, disk::kObjectBytesMax)) --held->cold_reads;
    }
    if (stamp) note_written(*stamp, segment.end);
    seal = --writes_ == 0 && std::exchange(awaits_seal_, false);
  }
  body_.room.notify();
  if (seal) run_seal();
}

void BodyFile::note_written(const disk::File::Stamp& stamp, std::uint64_t end) {
  if (!stamp_ || stamp.changed_ns >= stamp_->changed_ns) stamp_ = stamp;
  written_end_ = std::max(written_end_, end);
}

void BodyFile::on_filled() {
  const std::scoped_lock lock(body_.mutex_);
  awaits_seal_ = writes_ > 0;
  if (!awaits_seal_) tier_.disk.on_writer([this, body = body_.shared_from_this()] { run_seal(); });
}

void BodyFile::run_seal() {
  if (body_.passing_) return;
  try {
    if (!body_.is_resumable()) open()->sync();
    synced_ = true;
    tier_.store.save(body_);
  } catch (const disk::Fault& fault) {
    tier_.disk.health.on_fault(disk::Health::Write, fault.what());
    tier_.store.let_pass(body_);
  }
}

Cursor::View BodyFile::look(Segment& segment, std::uint64_t position, std::uint64_t end, bool is_fast) {
  using View = Cursor::View;
  if (!held_) held_ = open_.lock();
  std::uint64_t ready = position;
  if (held_ && segment.place == Segment::Checked) {
    const std::uint64_t most = std::min(end, position + (is_fast ? kFastViewBytesMax : kViewBytesMax));
    for (const Segment* next = &segment; ready < most && next != nullptr && next->place == Segment::Checked;
         next = body_.segments_.at(ready))
      ready = std::min(next->end, most);
    ready = position + held_->cached_bytes(position, ready - position);
    if (ready == position && Clock::now() - segment.loaded_at < kStaysLoaded)
      ready = std::min(segment.end, end);
  }
  if (ready == position) {
    read_ahead_bytes_ = std::min(read_ahead_bytes_ + disk::kBlockBytes, kReadAheadBytesMax);
    start_check(segment, true);
  }
  read_ahead(ready == position ? segment.end : ready, position, end);
  return ready == position ? View{View::Awaited} : View{.kind = View::Ready, .end = ready, .file = held_};
}

void BodyFile::on_reached(const Segment& segment, std::uint64_t end) {
  segment.place == Segment::Unchecked ? read_ahead(segment.end, segment.first, end) : drop_unwanted_pieces();
}

void BodyFile::read_ahead(std::uint64_t first, std::uint64_t reader_at, std::uint64_t end) {
  drop_unwanted_pieces();
  end = std::min(end, reader_at + std::max(read_ahead_bytes_, kReadAheadBytesMin));
  for (Segment* next = nullptr; first < end && (next = body_.segments_.at(first)) != nullptr;
       first = next->end) {
    // One page stands for the rest, since this only saves time.
    const bool is_cold = next->place == Segment::Checked && held_ && held_->cached_bytes(first, 1) == 0 &&
                         Clock::now() - next->loaded_at >= kStaysLoaded;
    if (next->place == Segment::Checked && !is_cold) return;
    if (!next->piece) start_check(*next, false);
  }
}

void BodyFile::start_check(Segment& segment, bool is_awaited) {
  if (segment.place == Segment::Checking) return;
  // Where the page cache does not keep it, later tries are rarer.
  const bool is_read_again = !is_bulk() || segment.cold_reads % 4 == 1;
  const bool has_room = tier_.blocks_ahead < (is_awaited ? 2 : 1) * kBlocksAheadMax;
  if (!is_read_again && !has_room && !is_awaited) return;
  segment.place = Segment::Checking;
  ++segment.cold_reads;
  ++tier_.blocks_ahead;
  const disk::Extent extent{segment.first, segment.end - segment.first, segment.checksum};
  tier_.disk.on_reader(
      [this, body = body_.shared_from_this(), extent, by_page_cache = is_read_again || !has_room] {
        run_check(extent, by_page_cache);
        --tier_.blocks_ahead;
      });
}

bool BodyFile::check(const disk::Extent& extent, bool by_page_cache, std::shared_ptr<Piece>& loaded) {
  const auto file = open();
  if (!is_bulk() || file->cached_bytes(extent.first, extent.count) == extent.count)
    return file->check(body_.id, extent);
  if (auto block = by_page_cache ? nullptr : tier_.store.blocks.take(extent.count)) {
    if (const auto good = file->load_directly(body_.id, extent, block->data())) {
      loaded = std::move(block);
      return *good;
    }
  }
  if (by_page_cache && body_.is_whole()) {
    distrust(extent.first - (extent.first % disk::kHugePageBytes),
             disk::kHugePageBytes);  // Its neighbours come too.
    file->load_huge_page(extent.first);
  }
  return file->check(body_.id, extent);
}

void BodyFile::run_check(const disk::Extent& extent, bool by_page_cache) {
  disk::Disk& disk = tier_.disk;
  try {
    std::shared_ptr<Piece> loaded;
    if (check(extent, by_page_cache, loaded))
      return end_check(extent, loaded ? Segment::Unchecked : Segment::Checked, loaded);
    if (!body_.passing_)
      disk.health.on_loss(disk::Health::Damage,
                          disk.directory.file_of(body_.id).string() + " is damaged or missing");
    disk.on_index(
        [id = body_.id.load(), extent](disk::Catalog& catalog) { catalog.remove_extent(id, extent.first); });
    if (!body_.is_resumable()) tier_.store.remove(body_);
  } catch (const disk::Shortage&) {
    // Its reader asks again, for as long as it cares to wait.
    tier_.close_idle_files();
    std::this_thread::sleep_for(kShortagePause);
    return end_check(extent, Segment::Unchecked);
  } catch (const disk::Fault& fault) {
    if (!body_.passing_) disk.health.on_loss(disk::Health::Read, fault.what());
    tier_.store.remove(body_);
  }
  distrust();
  end_check(extent, std::nullopt);
}

void BodyFile::end_check(const disk::Extent& extent, std::optional<Segment::Place> place,
                         std::shared_ptr<Piece> loaded) {
  {
    const std::scoped_lock lock(body_.mutex_);
    Segment* segment = body_.segments_.at(extent.first);
    if (segment != nullptr && segment->place == Segment::Checking && segment->first == extent.first) {
      segment->place = place.value_or(Segment::Unchecked);
      segment->loaded_at = Clock::now();
      if (loaded) keep_piece(*segment, std::move(loaded));
      if (!place) body_.segments_.erase(extent.first);
    }
  }
  body_.progress.notify();
}

}  // namespace proxy::store
