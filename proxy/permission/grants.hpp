// What the origin has lately said to particular requests, so that a burst of equal ones asks it once. Only in
// memory, and shared by the workers.
#pragma once

#include <deque>
#include <mutex>
#include <unordered_map>

#include "proxy/rfc9111/conditional.hpp"
#include "proxy/store/entry.hpp"

namespace proxy::permission {

struct Grant {
  store::EntryPtr head;                   // The origin's, to this request.
  std::weak_ptr<const store::Body> body;  // What it opens,
  rfc9111::Slice slice;                   // and how much of that.
  TimePoint asked_at;
  TimePoint until;  // For requests that come later than the question.
};

class Grants : Pinned {
 public:
  // Past this the oldest go early, which costs their clients one more question.
  static constexpr std::size_t kBytesMax = std::size_t{32} << 20;

  // One whose question began after `arrived` or, if the request `takes_older`, one that still holds. It has
  // no head if there is none.
  Grant find(const std::string& key, TimePoint arrived, bool takes_older, TimePoint now);
  void add(const std::string& key, Grant grant, TimePoint now);

  // The origin has answered 429. False if that was known.
  bool pause(const std::string& quota, TimePoint until, TimePoint now);
  TimePoint paused_until(const std::string& quota);

 private:
  struct Added {
    std::string key;
    TimePoint asked_at;
    TimePoint kept_until;
    std::size_t bytes;
  };

  std::mutex mutex_;
  std::unordered_map<std::string, Grant> by_key_;
  std::unordered_map<std::string, TimePoint> pauses_;
  std::deque<Added> oldest_first_;
  std::size_t bytes_ = 0;
};

}  // namespace proxy::permission
