#pragma once

#include "proxy/io/job.hpp"
#include "proxy/upstream/pool.hpp"

namespace proxy::upstream {

struct Race {
  std::span<const Address> addresses;
  Bytes pool_key;
  bool over_sdp = false;
  TimePoint deadline;

  ConnectionPtr winner;
  int error = 0;  // The last attempt's errno.
};

// Tries the addresses in order, and starts the next whenever one fails or is slow (RFC 8305).
Task connect_to_any(Job& job, Pool& pool, Race& race);

}  // namespace proxy::upstream
