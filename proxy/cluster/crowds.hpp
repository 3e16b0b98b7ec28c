// Which objects many members are reading at once, as an owner sees it. It then refers them to their relays.
// While readers are few they come straight to it, and idle members stay idle. Shared by the workers. No I/O.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <mutex>
#include <vector>

#include "proxy/cluster/placement.hpp"

namespace proxy::cluster {

class Crowds {
 public:
  static constexpr std::size_t kFewReadersMax = 3;

  // Whether there is a crowd, with this reader. One that is `of_a_crowd` has been told so by another owner.
  bool note_reader(Bytes key, MemberId reader, bool of_a_crowd, TimePoint now) {
    constexpr std::size_t kObjectsMax = 4096;
    constexpr auto kMemory = std::chrono::seconds(2);
    const std::scoped_lock lock(mutex_);
    if (objects_.size() >= kObjectsMax) objects_.clear();
    Readers& readers = objects_[std::hash<Bytes>{}(key)];
    if (now - readers.last_seen > kMemory) readers = {};
    readers.last_seen = now;
    if (!readers.is_crowd && std::ranges::count(readers.few, reader) == 0) readers.few.push_back(reader);
    return readers.is_crowd = readers.is_crowd || of_a_crowd || readers.few.size() > kFewReadersMax;
  }

 private:
  struct Readers {
    std::vector<MemberId> few;
    bool is_crowd = false;
    TimePoint last_seen;
  };

  std::mutex mutex_;
  boost::unordered_flat_map<std::size_t, Readers> objects_;
};

}  // namespace proxy::cluster
