// Which origins have fallen silent. The workers share it, so that one's wait spares the others theirs. No
// I/O.
#pragma once

#include <map>
#include <mutex>

#include "proxy/common.hpp"

namespace proxy {

class Outages {
 public:
  static constexpr Duration kProbePause = std::chrono::seconds(1);

  struct State {
    TimePoint heard_at;
    TimePoint silent_until;
    TimePoint next_probe;
  };

  State of(Bytes origin) {
    const std::scoped_lock lock(mutex_);
    const auto found = states_.find(origin);
    return found != states_.end() ? found->second : State{};
  }
  [[nodiscard]] bool is_silent(Bytes origin, TimePoint now) { return now < of(origin).silent_until; }

  // True for one caller in each pause.
  bool claim_probe(Bytes origin, TimePoint now) {
    const std::scoped_lock lock(mutex_);
    TimePoint& next = state_of(origin).next_probe;
    if (now < next) return false;
    next = now + kProbePause;
    return true;
  }
  void note_heard(Bytes origin, TimePoint now) {
    const std::scoped_lock lock(mutex_);
    State& state = state_of(origin);
    state = {now, {}, state.next_probe};
  }
  // Unless it has been heard `since`.
  void note_silent(Bytes origin, TimePoint since, TimePoint now) {
    constexpr Duration kMemory = std::chrono::seconds(30);
    const std::scoped_lock lock(mutex_);
    if (State& state = state_of(origin); state.heard_at <= since) state.silent_until = now + kMemory;
  }

 private:
  State& state_of(Bytes origin) {
    constexpr std::size_t kOriginsMax = 4096;
    if (states_.size() > kOriginsMax) states_.clear();
    return states_[std::string(origin)];
  }

  std::mutex mutex_;
  std::map<std::string, State, std::less<>> states_;
};

}  // namespace proxy
