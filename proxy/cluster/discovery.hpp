// Keeps the roster in step with cluster.members and with DNS.
#pragma once

#include "proxy/cluster/roster.hpp"
#include "proxy/upstream/services.hpp"

namespace proxy::cluster {

// Call on one worker, at the start and after each reload. It watches for as long as that worker's config
// has members.
void discover(upstream::Services& services, Membership& membership);

}  // namespace proxy::cluster
