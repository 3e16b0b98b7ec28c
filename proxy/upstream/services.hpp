#pragma once

#include "proxy/io/job.hpp"
#include "proxy/log/log.hpp"
#include "proxy/tls/handshake.hpp"
#include "proxy/upstream/meter.hpp"
#include "proxy/upstream/pool.hpp"
#include "proxy/upstream/resolver.hpp"
#include "proxy/usage/tally.hpp"

namespace proxy::upstream {

class Fetch;

inline constexpr std::size_t kIdleMemberConnectionsMax = 64;

// What one worker's fetches share.
class Services : Pinned {
 public:
  Services(Loop& own_loop, JobList& own_jobs, const std::shared_ptr<const Config>& current,
           log::Throttle& throttle, tls::Handshaker& common_handshaker);
  ~Services();

  // Keeps a connection on which nothing is under way.
  void put_back(ConnectionPtr connection, const Config& limits);

  struct Counters {
    std::uint64_t opened = 0;
    std::uint64_t reused = 0;
    std::uint64_t failed = 0;
    std::uint64_t retries = 0;
    tls::HandshakeCounts handshakes;
  };

  Loop& loop;
  JobList& jobs;
  const std::shared_ptr<const Config>& config;  // Changes at a reload.
  log::Throttle& out_of_descriptors;
  tls::Handshaker& handshaker;
  tls::TrustPtr trust;  // Changes at a reload.
  Pool pool;
  Pool member_pool;  // Apart, since each of these may hold a link open.
  Resolver resolver;
  Counters counters;
  usage::Tallies tallies{loop, config};
  // For a limit on the uplink. Set before any request.
  Accounts* accounts = nullptr;
  Pay pay;
  // Recycled with their strings, so that a fetch in the steady state allocates nothing.
  std::vector<std::unique_ptr<Fetch>> spare_fetches;
};

}  // namespace proxy::upstream
