#include "proxy/store/disk_tier.hpp"

#include "proxy/store/body_file.hpp"
#include "proxy/store/store.hpp"

namespace proxy::store {
namespace {

constexpr auto kInquiryPatience = std::chrono::seconds(2);
constexpr std::size_t kIdleFilesMax = 256;
// Past this much waiting for a slow index, small objects stay in memory only.
constexpr std::size_t kUnsavedBytesMax = std::size_t{16} << 20;

std::int64_t calendar_ms() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::milliseconds(1);
}

}  // namespace

Task<bool> Inquiry::wait(Job& job) {
  const TimePoint deadline = job.loop().now() + kInquiryPatience;
  Waiter waiter(job, on_answered);
  while (!waiter.holds([this] { return answered.load(); })) {
    if (job.expired(deadline)) co_return false;
    co_await job.wait(deadline);
  }
  co_return true;
}

DiskTier::DiskTier(Store& above, const std::filesystem::path& path, std::uint64_t limit,
                   const disk::Health::Log& log)
    : store(above), disk(path, limit, *this, log) {}

DiskTier::~DiskTier() { close_idle_files(); }

void DiskTier::look_up(Bytes key, Ticket ticket, const InquiryPtr& inquiry,
                       const std::shared_ptr<void>& pending) {
  disk.on_index([this, inquiry, pending, ticket, key = std::string(key)](disk::Catalog& catalog) {
    for (const disk::ObjectId id : catalog.with_key(key)) {
      const auto entry = load(catalog, id);
      if (!entry || !store.adopt(entry, ticket)) continue;
      const std::scoped_lock lock(inquiry->mutex);
      inquiry->entries.push_back(entry);
    }
  });
}

std::shared_ptr<Entry> DiskTier::load(disk::Catalog& catalog, disk::ObjectId id) {
  const auto record = catalog.load(id);
  const auto description = record ? read_description(*record) : std::nullopt;
  if (!description) disk.health.on_loss(disk::Health::Damage, "a record in the index is damaged");
  auto body = live_body(id);
  if (description && !body) body = body_of(*record, *description);
  if (!description || !body) {
    catalog.remove(id);
    return nullptr;
  }
  if (description->digest_matched) body->digest = Body::Digest::Matched;
  description->entry->body = std::move(body);
  return description->entry;
}

// Null for what is left of a fill that cannot be resumed.
std::shared_ptr<Body> DiskTier::body_of(const disk::Record& record, const Description& description) {
  if (!record.length) return nullptr;
  auto body = std::make_shared<Body>(ObjectKey{record.key, description.version}, description.trailers);
  body->id = record.id;
  body->tier = this;
  body->is_striped = record.is_striped;
  if (!record.content) give_file(body, record.id);
  // With no room in memory, it lasts only as long as the requests that are waiting for it.
  Charge charge = store.make_room(
      *body, record.content ? record.content->size() : record.extents.size() * Segments::kBytesEach);
  if (record.content && !record.content->empty()) {
    const auto piece = std::make_shared<Piece>(record.content->size(), std::move(charge));
    record.content->copy(piece->data(), piece->capacity());
    body->add({0, piece->capacity(), Segment::Kept, piece});
  } else {
    body->pay(std::move(charge));
  }
  for (const disk::Extent& extent :
       record.content ? std::span<const disk::Extent>() : std::span(record.extents))
    body->add({extent.first, extent.first + extent.count, Segment::Unchecked, nullptr, extent.checksum});
  if (!body->is_resumable() && !body->is_whole()) return nullptr;
  if (body->file() != nullptr) body->file()->note_synced();
  return body;
}

void DiskTier::save(const Entry& entry) {
  Body& body = *entry.body;
  const std::string& key = body.key().name;
  const bool in_file = body.file() != nullptr;
  if (!in_file && (!body.is_settled() || body.length() > disk::kInlineBytesMax || !disk.may_write() ||
                   unsaved_bytes_ > kUnsavedBytesMax))
    return;
  if (body.id == 0) body.id = disk.new_id();
  body.tier = this;
  disk::Record record{body.id, key, entry.variant.digest(), describe(entry)};
  if (!in_file || body.file()->may_record_length()) record.length = body.length();
  if (!in_file) record.content = body.content();
  record.is_striped = body.is_striped;
  record.has_head = entry.has_head();
  const std::size_t bytes = key.size() + record.description.size() + (in_file ? 0 : record.content->size());
  unsaved_bytes_ += bytes;
  disk.keys.add(key);
  const auto finish = at_last([this, bytes] { unsaved_bytes_ -= bytes; });
  const auto filed = in_file ? entry.body : nullptr;
  disk.on_index([this, record = std::move(record), bytes, filed, finish](disk::Catalog& catalog) {
    if (filed ? filed->is_passing() : !disk.make_room(catalog, bytes)) return;
    catalog.save(record, calendar_ms());
    disk.keys.add(record.key);
    if (!filed) disk.on_saved();
  });
}

void DiskTier::remove(disk::ObjectId id) {
  if (id != 0) disk.on_index([id](disk::Catalog& catalog) { catalog.remove(id); });
}

void DiskTier::purge(Bytes key, const InquiryPtr& inquiry, const std::shared_ptr<void>& pending) {
  inquiry->awaits_failed_disk |= !disk.is_open();
  ++purges_;
  const auto finish = at_last([this, pending] { --purges_; });
  disk.on_index_durably([inquiry, finish, key = std::string(key)](disk::Catalog& catalog) {
    for (const disk::ObjectId id : catalog.with_key(key)) {
      catalog.remove(id);
      inquiry->found = true;
    }
  });
}

void DiskTier::note_use(disk::ObjectId id, Use use) {
  if (id == 0 || !disk.is_open()) return;
  auto& shard = uses_.of(id);
  const std::scoped_lock lock(shard.mutex);
  disk::Use& all = shard.table[id];
  all.hits += use == Use::Hit ? 1 : 0;
  (use == Use::ByMember ? all.shared_ms : all.own_ms) = calendar_ms();
}

void DiskTier::record_hits(disk::Catalog& catalog) {
  std::vector<std::pair<disk::ObjectId, disk::Use>> uses;
  for (auto& shard : uses_) {
    const std::scoped_lock lock(shard.mutex);
    uses.insert(uses.end(), shard.table.begin(), shard.table.end());
    shard.table.clear();
  }
  for (const auto& [id, use] : uses) catalog.add_use(id, use);
}

bool DiskTier::would_take(std::uint64_t bytes, std::uint64_t length) const {
  return disk.may_write() && bytes <= disk.usage().limit && length <= disk::kObjectBytesMax;
}

void DiskTier::give_file(const std::shared_ptr<Body>& body, disk::ObjectId id) {
  BodyFile::attach(*body, *this, id != 0 ? id : disk.new_id());
  const std::scoped_lock lock(mutex_);
  live_[body->id] = body;
}

std::shared_ptr<Body> DiskTier::live_body(disk::ObjectId id) {
  const std::scoped_lock lock(mutex_);
  const auto found = live_.find(id);
  return found == live_.end() ? nullptr : found->second.lock();
}

void DiskTier::on_body_gone(disk::ObjectId id) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = live_.find(id); found != live_.end() && found->second.expired()) live_.erase(found);
}

std::shared_ptr<disk::File> DiskTier::open_file(disk::ObjectId id, bool make_if_missing, bool is_bulk) {
  // Closing can wait for the disk too.
  return {new disk::File(disk.directory.file_of(id), make_if_missing, is_bulk),
          [this](disk::File* file) { disk.on_writer([closing = std::shared_ptr<disk::File>(file)] {}); }};
}

void DiskTier::keep_open(const std::shared_ptr<disk::File>& file) {
  const std::scoped_lock lock(mutex_);
  idle_files_.push_back(file);
  if (idle_files_.size() > kIdleFilesMax) idle_files_.pop_front();
}

void DiskTier::close_idle_files() {
  const std::scoped_lock lock(mutex_);
  idle_files_.clear();
}

bool DiskTier::is_in_use(disk::ObjectId id) {
  const auto body = live_body(id);
  return body && body->file()->is_in_use();
}

void DiskTier::on_removed(const disk::Summary& object) {
  if (const auto body = live_body(object.id)) {
    body->start_passing();
    close_idle_files();
  }
  store.forget(object.key, *this, object.id);
}

void DiskTier::on_index_closed() {
  std::unique_lock lock(mutex_);
  const auto bodies = live_;
  lock.unlock();
  for (const auto& [id, weak] : bodies) {
    if (const auto body = weak.lock()) store.let_pass(*body);
  }
}

}  // namespace proxy::store
