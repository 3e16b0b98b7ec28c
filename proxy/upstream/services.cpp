#include "proxy/upstream/services.hpp"

#include "proxy/upstream/fetch.hpp"

namespace proxy::upstream {

Services::Services(Loop& own_loop, JobList& own_jobs, const std::shared_ptr<const Config>& current,
                   log::Throttle& throttle, tls::Handshaker& common_handshaker)
    : loop(own_loop),
      jobs(own_jobs),
      config(current),
      out_of_descriptors(throttle),
      handshaker(common_handshaker),
      resolver(loop, config->dns) {}

Services::~Services() = default;

void Services::put_back(ConnectionPtr connection, const Config& limits) {
  if (!connection->to_member) return pool.give(std::move(connection), limits.upstream);
  member_pool.give(std::move(connection), {.idle_timeout = limits.cluster.timeout,
                                           .idle_connections_max = kIdleMemberConnectionsMax});
}

}  // namespace proxy::upstream
