// Which keys may be on the disk, so that a request for any other does not wait for the index.
#pragma once

#include <boost/unordered/unordered_flat_set.hpp>
#include <mutex>

#include "proxy/common.hpp"

namespace proxy::disk {

// It holds hashes. Should two keys share one, removing either costs the other one fetch.
class KeyFilter {
 public:
  bool may_have(Bytes key) {
    const std::scoped_lock lock(mutex_);
    return !complete_ || hashes_.contains(std::hash<Bytes>{}(key));
  }
  void add(Bytes key) {
    const std::scoped_lock lock(mutex_);
    hashes_.insert(std::hash<Bytes>{}(key));
  }
  void remove(Bytes key) {
    const std::scoped_lock lock(mutex_);
    hashes_.erase(std::hash<Bytes>{}(key));
  }
  // Until then, any key may be there.
  void mark_complete() {
    const std::scoped_lock lock(mutex_);
    complete_ = true;
  }

 private:
  std::mutex mutex_;
  boost::unordered_flat_set<std::size_t> hashes_;
  bool complete_ = false;
};

}  // namespace proxy::disk
