#include "proxy/store/body_file.hpp"

#include <thread>

#include "proxy/store/disk_tier.hpp"
#include "proxy/store/store.hpp"

namespace proxy::store {
namespace {
constexpr std::uint64_t kViewBytesMax = 4 * disk::kBlockBytes;
constexpr std::uint64_t kReadAheadBytes = 6 * disk::kBlockBytes;
// What was loaded this lately is taken to be in the page cache. So a reader always gets on, even where the
// kernel will not say.
constexpr auto kStaysLoaded = std::chrono::milliseconds(250);
constexpr auto kShortagePause = std::chrono::milliseconds(20);
}  // namespace

void BodyFile::attach(Body& body, DiskTier& tier, disk::ObjectId id) {
  const std::scoped_lock lock(body.mutex_);
  body.id = id;
  body.file_.store(new BodyFile(body, tier), std::memory_order_release);
}

BodyFile::~BodyFile() { tier_.on_body_gone(body_.id); }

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
  if (is_new) file = tier_.open_file(body_.id, !body_.passing_);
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

void BodyFile::distrust() {
  const std::scoped_lock lock(body_.mutex_);
  for (auto& [first, segment] : body_.segments_) {
    if (segment.place == Segment::Checked) segment.place = Segment::Unchecked;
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
  const disk::Extent extent{segment.first, bytes.size(), disk::checksum(body_.id, segment.first, bytes), segment.is_copy};
  std::optional<disk::File::Stamp> stamp;
  try {
    if (auto space =
            !body_.passing_ && disk.may_write() ? disk.reserve(bytes.size()) : nullptr) {
      const auto file = open();
      file->write(segment.first, bytes);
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
    if (stamp && held != nullptr && held->piece == segment.piece)
      *held = {segment.first, segment.end, Segment::Checked, nullptr, extent.checksum, Clock::now()};
    if (stamp && (!stamp_ || stamp->changed_ns >= stamp_->changed_ns)) stamp_ = stamp;
    if (stamp) written_end_ = std::max(written_end_, segment.end);
    seal = --writes_ == 0 && std::exchange(awaits_seal_, false);
  }
  body_.room.notify();
  if (seal) run_seal();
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

Cursor::View BodyFile::look(Segment& segment, std::uint64_t position, std::uint64_t end) {
  using View = Cursor::View;
  if (!held_) held_ = open_.lock();
  std::uint64_t ready = position;
  if (held_ && segment.place == Segment::Checked) {
    const std::uint64_t most = std::min(end, position + kViewBytesMax);
    for (const Segment* next = &segment; ready < most && next != nullptr && next->place == Segment::Checked;
         next = body_.segments_.at(ready))
      ready = std::min(next->end, most);
    ready = position + held_->cached_bytes(position, ready - position);
    if (ready == position && Clock::now() - segment.loaded_at < kStaysLoaded)
      ready = std::min(segment.end, end);
  }
  if (ready == position) start_check(segment);
  read_ahead(ready == position ? segment.end : ready, std::min(end, position + kReadAheadBytes));
  return ready == position ? View{View::Awaited} : View{.kind = View::Ready, .end = ready, .file = held_};
}

void BodyFile::read_ahead(std::uint64_t position, std::uint64_t end) {
  for (Segment* next = nullptr; position < end && (next = body_.segments_.at(position)) != nullptr;
       position = next->end) {
    // One page stands for the rest, since this only saves time.
    const bool is_cold = next->place == Segment::Checked && held_ && held_->cached_bytes(position, 1) == 0 &&
                         Clock::now() - next->loaded_at >= kStaysLoaded;
    if (next->place == Segment::Checked && !is_cold) return;
    if (!next->piece) start_check(*next);
  }
}

void BodyFile::start_check(Segment& segment) {
  if (std::exchange(segment.place, Segment::Checking) == Segment::Checking) return;
  const disk::Extent extent{segment.first, segment.end - segment.first, segment.checksum};
  tier_.disk.on_reader([this, body = body_.shared_from_this(), extent] { run_check(extent); });
}

// Its reader asks again, for as long as it cares to wait.
void BodyFile::put_off_check(const disk::Extent& extent) {
  tier_.close_idle_files();
  std::this_thread::sleep_for(kShortagePause);
  {
    const std::scoped_lock lock(body_.mutex_);
    Segment* segment = body_.segments_.at(extent.first);
    if (segment != nullptr && segment->place == Segment::Checking) segment->place = Segment::Unchecked;
  }
  body_.progress.notify();
}

void BodyFile::run_check(const disk::Extent& extent) {
  disk::Disk& disk = tier_.disk;
  bool good = false;
  try {
    good = open()->check(body_.id, extent);
    if (!good && !body_.passing_) {
      disk.health.on_loss(disk::Health::Damage,
                          disk.directory.file_of(body_.id).string() + " is damaged or missing");
    }
    if (!good)
      disk.on_index([id = body_.id.load(), extent](disk::Catalog& catalog) {
        catalog.remove_extent(id, extent.first);
      });
  } catch (const disk::Shortage&) {
    return put_off_check(extent);
  } catch (const disk::Fault& fault) {
    if (!body_.passing_) disk.health.on_loss(disk::Health::Read, fault.what());
    tier_.store.remove(body_);
  }
  if (!good) distrust();
  if (!good && !body_.is_resumable()) tier_.store.remove(body_);
  {
    const std::scoped_lock lock(body_.mutex_);
    Segment* segment = body_.segments_.at(extent.first);
    if (segment != nullptr && segment->place == Segment::Checking && segment->first == extent.first) {
      segment->place = Segment::Checked;
      segment->loaded_at = Clock::now();
      if (!good) body_.segments_.erase(extent.first);
    }
  }
  body_.progress.notify();
}

}  // namespace proxy::store
