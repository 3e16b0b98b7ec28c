#pragma once

#include <cerrno>

#include "proxy/upstream/parent_health.hpp"

namespace proxy::upstream {

struct Race {
  const Resolved& resolved;
  Bytes pool_key;
  bool over_sdp = false;
  TimePoint deadline;
  ParentWatch* watch = nullptr;  // May end it sooner.
};

// The winner, or the last attempt's errno.
struct RaceResult {
  ConnectionPtr winner;
  int error = 0;
};

// We ran out of something, which says nothing of the other end.
inline bool is_our_own_fault(int error) {
  return error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS || error == EADDRNOTAVAIL;
}

// Tries the addresses in order, and starts the next whenever one fails or is slow (RFC 8305).
Task<RaceResult> connect_to_any(Job& job, Pool& pool, const Race& race);

}  // namespace proxy::upstream
