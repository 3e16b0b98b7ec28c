// All the pins of this proxy, in a folder of their own on its first disk. They are apart from the cache, so
// no eviction, purge or lost index can reach them. Any thread may use it.
#pragma once

#include "proxy/config/config.hpp"
#include "proxy/io/offload.hpp"
#include "proxy/pins/pin.hpp"

namespace proxy::pins {

std::int64_t unix_ms();
// Root, or the proxy's own user.
bool is_operator(std::uint32_t user);

class Shelf;

// A folder that is being filled, and the room that it has taken. Both go with it, unless it is shelved.
class Draft : Pinned {
 public:
  // These wait for the disk, and throw std::runtime_error.
  Draft(Shelf& shelf, std::uint32_t user);
  ~Draft();
  void take_room(std::uint64_t bytes);
  void give_room(std::uint64_t bytes);
  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }

  const std::uint32_t owner;
  const fs::path folder;
  std::atomic<bool> is_abandoned{false};  // It then gets no more room.

 private:
  friend class Shelf;
  Shelf& shelf_;
  std::atomic<std::uint64_t> bytes_{0};  // Changed under the shelf's lock.
};

class Shelf : Pinned {
 public:
  static constexpr std::size_t kPinsMax = 1024;
  static constexpr std::size_t kPinsOfUserMax = 64;

  // How pins and the cache share the disk.
  struct Room {
    std::function<std::uint64_t()> limit;
    std::function<void(std::uint64_t)> set_aside;
  };
  // Logs what it cannot read.
  void open(const fs::path& folder, Room room);
  void configure(const Config& config);
  // While set, another process has the disk.
  void set_released(bool released) { is_released_ = released; }

  [[nodiscard]] bool is_open() const { return is_open_ && !is_released_; }
  [[nodiscard]] bool is_empty() const { return is_empty_.load(std::memory_order_relaxed); }
  // The newest first.
  std::vector<PinPtr> all();
  std::vector<PinPtr> with_origin(Bytes origin);
  // Null if there is none.
  PinPtr find(Bytes id);
  // The cluster's pins that were removed before their time, with that time.
  std::map<std::string, std::int64_t> removed();
  // The first makes stand-ins, and any proves one.
  std::vector<std::string> secrets();
  struct Usage {
    std::uint64_t bytes = 0;
    std::uint64_t limit = 0;
  };
  Usage usage(std::uint32_t user);

  // These wait for the disk, and throw std::runtime_error.
  PinPtr shelve(Draft& draft, Manifest manifest);
  // With `until_ms`, it is remembered as removed, so that no member brings it back.
  void remove(const std::string& id, std::optional<std::int64_t> until_ms);
  void remove(const Pin& pin);
  // Drops what has expired, and saves verdicts.
  void tend();

  std::atomic<bool> is_learning{false};  // From a member.

 private:
  friend class Draft;
  void load(const fs::path& entry);
  void check_count(std::uint32_t user);
  // These two are called under the lock.
  Usage usage_of(std::optional<std::uint32_t> user) const;
  void publish();

  fs::path folder_;
  Room room_;
  std::atomic<bool> is_open_{false};
  std::atomic<bool> is_released_{false};
  std::atomic<bool> is_empty_{true};
  std::mutex changing_;  // Held across work on the disk, unlike the next.
  std::mutex mutex_;
  Config::Pins limits_;
  std::vector<std::string> cluster_secrets_;
  std::string own_secret_;
  std::vector<PinPtr> pins_;
  std::unordered_map<std::string, std::vector<PinPtr>, TextHash, std::equal_to<>> by_origin_;
  std::set<Draft*> drafts_;
  std::map<std::string, std::int64_t> removed_;

 public:
  Offload threads{4};  // Last, since work that it drops may hold a draft.
};

}  // namespace proxy::pins
