// The disk's threads and its space. Workers only hand it work, so none of them ever waits for the disk.
#pragma once

#include <condition_variable>
#include <future>
#include <thread>

#include "proxy/disk/catalog.hpp"
#include "proxy/disk/directory.hpp"
#include "proxy/disk/health.hpp"
#include "proxy/disk/key_filter.hpp"

namespace boost::asio {
class thread_pool;
}

namespace proxy::disk {

class Disk : Pinned {
 public:
  // Called on the index's thread.
  class Owner {
   public:
    virtual bool is_in_use(ObjectId id) = 0;
    virtual void on_removed(const Summary& object) = 0;
    // It is about to be removed, though other members still read the extents that are no copies.
    virtual void before_shrinking(Record record) = 0;
    // Before anything else is asked of an index.
    virtual void migrate(Catalog& catalog, const Directory& in) = 0;
    // Its latest changes are lost, so nothing that is known of any file still holds.
    virtual void on_index_closed() = 0;
    // Before anything is evicted, and now and then.
    virtual void record_hits(Catalog& catalog) = 0;
    virtual void close_idle_files() = 0;

   protected:
    ~Owner() = default;
  };

  struct Usage {
    std::uint64_t bytes;
    std::uint64_t limit;
    std::uint64_t objects;
    std::uint64_t evictions;
  };

  using IndexWork = std::function<void(Catalog&)>;

  // Throws std::runtime_error if the directory is not ours to use. A mere Fault is logged, and tried again.
  Disk(const std::filesystem::path& path, std::uint64_t limit, Owner& owner, const Health::Log& log);
  ~Disk();
  // Once the owner can be called.
  void start();
  // Finishes the work that it has been given, and takes no more.
  void stop();

  // Commits the index and unlocks the directory, for another process. Waits for that, or throws a Fault. From
  // then on nothing is found or stored, and what is being read goes on from the open file or the origin.
  void release();
  // Takes the directory again, as soon as it is free.
  void reclaim();

  // In order. Work is dropped if the index has failed, so whoever waits for it must notice by its destructor.
  void on_index(IndexWork work);
  // For a removal that nothing may undo. It is kept, and run again, until it has reached the disk itself.
  void on_index_durably(IndexWork work);
  // For threads that may wait. Returns once the change is committed, or throws a Fault.
  void await_index(const IndexWork& work);
  // Reads have threads of their own, so that a hit never queues behind a fill.
  void on_reader(std::function<void()> work);
  void on_writer(std::function<void()> work);

  // For a writer's thread: evicts so that `bytes` more fit. The space is held for as long as the result is.
  std::shared_ptr<void> reserve(std::uint64_t bytes);
  // On the index's thread. False if they cannot fit.
  bool make_room(Catalog& catalog, std::uint64_t bytes);
  // On the index's thread: a commit that follows shows that the disk can be written.
  void on_saved() { has_saved_ = true; }
  // 0: half of the space that is free or ours.
  void set_limit(std::uint64_t limit);
  // For the pins, which share the limit with what is stored here. The first call tells what they had at the
  // start.
  void set_aside(std::uint64_t bytes);
  [[nodiscard]] std::uint64_t whole_limit() const { return whole_limit_; }
  [[nodiscard]] bool is_open() const { return open_; }
  [[nodiscard]] bool is_winding_up() const { return is_winding_up_; }
  [[nodiscard]] bool may_write() const { return open_ && health.may_write(); }
  [[nodiscard]] Usage usage() const { return {used_, limit_, objects_, evictions_}; }
  ObjectId new_id() { return ++last_id_; }

  Directory directory;
  Health health;
  KeyFilter keys;

 private:
  struct Queued {
    IndexWork work;
    bool durable = false;
    std::function<void()> chore;  // In place of `work`. It runs whether or not the index is open.
  };

  void open();
  void enqueue(Queued queued);
  void run_index();
  // Runs `work`, and closes or replaces the index if that fails.
  void guard_index(const std::function<void()>& work);
  void finish_batch();
  void note_closed();
  void close_index();
  void tend();
  void measure();
  void remeasure();
  void on_removed(const Summary& object);
  void learn_keys(ObjectId after);
  void remove_orphans(unsigned folder, ObjectId newest);
  void remove_file(ObjectId id);

  Owner& owner_;
  std::optional<Catalog> catalog_;
  std::atomic<std::uint64_t> configured_limit_;
  std::optional<std::uint64_t> default_limit_;
  std::atomic<bool> open_{false};
  std::atomic<bool> is_winding_up_{false};
  std::atomic<ObjectId> last_id_{0};
  std::atomic<std::uint64_t> whole_limit_{0};
  std::atomic<std::uint64_t> aside_{0};
  std::atomic<std::uint64_t> aside_at_start_{0};
  std::once_flag knows_aside_;
  std::atomic<std::uint64_t> limit_{0};  // Less what is set aside.
  std::atomic<std::uint64_t> room_{0};   // The limit, or less if the file system has no more.
  std::atomic<std::uint64_t> used_{0};
  std::atomic<std::uint64_t> reserved_{0};
  std::atomic<std::uint64_t> objects_{0};
  std::atomic<std::uint64_t> evictions_{0};
  std::vector<ObjectId> files_to_remove_;
  std::vector<std::string> keys_to_forget_;
  std::vector<IndexWork> unsynced_;
  bool has_removed_ = false;
  bool has_saved_ = false;
  bool released_ = false;

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::vector<Queued> queue_;
  bool stopping_ = false;
  std::unique_ptr<boost::asio::thread_pool> readers_;
  std::unique_ptr<boost::asio::thread_pool> writers_;
  std::thread index_thread_;
};

}  // namespace proxy::disk
