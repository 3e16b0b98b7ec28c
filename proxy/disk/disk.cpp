#include "proxy/disk/disk.hpp"

#include <unistd.h>

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>

#include "proxy/disk/file.hpp"

namespace proxy::disk {
namespace {
constexpr std::size_t kReaders = 8;
constexpr std::size_t kWriters = 4;
constexpr auto kTendPeriod = std::chrono::seconds(2);
constexpr auto kReleasePatience = std::chrono::seconds(10);
constexpr std::size_t kUnsyncedMax = 65536;
}  // namespace

Disk::Disk(const std::filesystem::path& path, std::uint64_t limit, Owner& owner, const Health::Log& log)
    : directory(path), health(log), owner_(owner), configured_limit_(limit) {
  // The second try is with a new index, if the first found it damaged.
  for (int tries = 0; tries < 2 && !open_ && health.is_up(); ++tries) guard_index([this] { open(); });
  readers_ = std::make_unique<boost::asio::thread_pool>(kReaders);
  writers_ = std::make_unique<boost::asio::thread_pool>(kWriters);
}

Disk::~Disk() { stop(); }

void Disk::start() {
  index_thread_ = std::thread([this] { run_index(); });
}

void Disk::stop() {
  if (!index_thread_.joinable()) return;
  is_winding_up_ = true;
  readers_->join();
  writers_->join();
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  has_work_.notify_one();
  index_thread_.join();
  readers_.reset();
  writers_.reset();
}

void Disk::open() {
  directory.claim();
  // What could not be removed must not come back.
  if (unsynced_.size() >= kUnsyncedMax) {
    directory.remove_index();
    unsynced_.clear();
  }
  catalog_.emplace(directory.index(), [this](const Summary& object) { on_removed(object); });
  // From the clock as well, so that no id comes twice even if the index is lost.
  const auto now = std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
  last_id_ =
      std::max<ObjectId>({last_id_, catalog_->last_id() % (ObjectId{1} << 62), static_cast<ObjectId>(now)});
  owner_.migrate(*catalog_, directory);
  for (const IndexWork& removal : unsynced_) removal(*catalog_);
  finish_batch();
  learn_keys(0);
  remove_orphans(0, last_id_);
  open_ = true;
}

void Disk::guard_index(const std::function<void()>& work) {
  try {
    return with_sql_faults(work);
  } catch (const DamagedIndex& damage) {
    health.on_loss(Health::Index, std::string(damage.what()) + "; starting a new one");
    catalog_.reset();
    directory.remove_index();
  } catch (const Fault& fault) {
    health.on_fault(Health::Index, fault.what());
    catalog_.reset();
  }
  note_closed();
}

void Disk::note_closed() {
  files_to_remove_.clear();
  keys_to_forget_.clear();
  has_saved_ = false;
  if (open_.exchange(false)) owner_.on_index_closed();
}

void Disk::run_index() {
  pthread_setname_np(pthread_self(), "sdproxy-index");
  TimePoint next_tend = Clock::now() + kTendPeriod;
  for (bool last = false; !last;) {
    std::vector<Queued> batch;
    {
      std::unique_lock lock(mutex_);
      has_work_.wait_until(lock, next_tend, [this] { return stopping_ || !queue_.empty(); });
      batch.swap(queue_);
      last = stopping_;
    }
    for (Queued& queued : batch) {
      if (queued.chore) {
        queued.chore();
        continue;
      }
      IndexWork work = std::exchange(queued.work, nullptr);
      if (catalog_) guard_index([&] { work(*catalog_); });
      if (queued.durable && (catalog_ || unsynced_.size() < kUnsyncedMax))
        unsynced_.push_back(std::move(work));
    }
    if (last || Clock::now() >= next_tend) {
      tend();
      next_tend = Clock::now() + kTendPeriod;
    }
    if (catalog_) guard_index([this] { finish_batch(); });
  }
  close_index();
}

void Disk::close_index() {
  catalog_.reset();
  if (!unsynced_.empty() && directory.is_claimed()) directory.remove_index();
  unsynced_.clear();
}

void Disk::release() {
  const auto done = std::make_shared<std::promise<void>>();
  const std::future<void> released = done->get_future();
  enqueue({.chore = [this, done] {
    released_ = true;
    if (catalog_) {
      guard_index([this] {
        owner_.record_hits(*catalog_);
        finish_batch();
      });
    }
    close_index();
    note_closed();
    directory.release();
    done->set_value();
  }});
  if (released.wait_for(kReleasePatience) != std::future_status::ready)
    throw Fault("the disk of " + directory.path().string() + " does not answer");
}

void Disk::reclaim() {
  enqueue({.chore = [this] {
    released_ = false;
    tend();
  }});
}

// A file goes only after its record, so a crash between the two leaves an orphan and never a false record.
void Disk::finish_batch() {
  catalog_->commit(std::exchange(has_removed_, false) && !unsynced_.empty());
  for (const ObjectId id : std::exchange(files_to_remove_, {})) remove_file(id);
  // Only now, or a purge would pass over a record that a failed commit then brings back.
  for (const std::string& key : std::exchange(keys_to_forget_, {})) {
    if (catalog_->with_key(key).empty()) keys.remove(key);
  }
  measure();
  if (std::exchange(has_saved_, false)) health.on_written();
  unsynced_.clear();
}

void Disk::tend() {
  owner_.close_idle_files();
  guard_index([this] { directory.keep(); });
  try {
    if (!catalog_ && !released_ && health.may_write()) guard_index([this] { open(); });
  } catch (const std::runtime_error& refusal) {
    health.on_fault(Health::Index, refusal.what());
  }
  if (!catalog_) return;
  guard_index([this] {
    owner_.record_hits(*catalog_);
    make_room(*catalog_, 0);
  });
}

void Disk::on_removed(const Summary& object) {
  has_removed_ = true;
  keys_to_forget_.push_back(object.key);
  if (object.in_file) files_to_remove_.push_back(object.id);
  owner_.on_removed(object);
}

// Freeing a large file's blocks takes long, and happens when the last File of it closes.
void Disk::remove_file(ObjectId id) {
  const auto path = directory.file_of(id);
  std::shared_ptr<File> held;
  try {
    held = std::make_shared<File>(path, false);
  } catch (const Fault&) {  // NOLINT(bugprone-empty-catch): one that was never written has no file.
  }
  unlink(path.c_str());
  on_writer([held = std::move(held)] {});
}

// These two go in steps, between which requests are answered. So a start takes no longer for a large cache.
void Disk::learn_keys(ObjectId after) {
  on_index([this, after](Catalog& catalog) {
    constexpr std::size_t kStep = 4096;
    const auto objects = catalog.after(after, kStep);
    for (const Summary& object : objects) keys.add(object.key);
    objects.size() < kStep ? keys.mark_complete() : learn_keys(objects.back().id);
  });
}

void Disk::remove_orphans(unsigned folder, ObjectId newest) {
  on_index([this, folder, newest](Catalog& catalog) {
    for (const ObjectId id : directory.files_in(folder)) {
      if (id <= newest && !catalog.summary(id)) files_to_remove_.push_back(id);
    }
    if (folder + 1 < Directory::kFolders) remove_orphans(folder + 1, newest);
  });
}

void Disk::enqueue(Queued queued) {
  {
    const std::scoped_lock lock(mutex_);
    if (stopping_) return;
    queue_.push_back(std::move(queued));
  }
  has_work_.notify_one();
}

void Disk::on_index(IndexWork work) { enqueue({std::move(work), false}); }

void Disk::on_index_durably(IndexWork work) { enqueue({std::move(work), true}); }

void Disk::await_index(const IndexWork& work) {
  auto done = std::make_shared<std::promise<void>>();
  std::future<void> result = done->get_future();
  on_index([this, &work, done = std::move(done)](Catalog& catalog) {
    work(catalog);
    finish_batch();
    done->set_value();
  });
  try {
    result.get();
  } catch (const std::future_error&) {
    throw Fault("the index in " + directory.path().string() + " cannot be used; the proxy's log says why");
  }
}

void Disk::on_reader(std::function<void()> work) {
  if (readers_) boost::asio::post(*readers_, std::move(work));
}

void Disk::on_writer(std::function<void()> work) {
  if (writers_) boost::asio::post(*writers_, std::move(work));
}

}  // namespace proxy::disk
