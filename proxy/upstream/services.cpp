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

}  // namespace proxy::upstream
