// All that the rest of the library sees of verbs.
#pragma once

#include "sdp/fabric.hpp"

namespace sdp::verbs {

std::unique_ptr<Fabric> make_fabric(Hub& hub, Poller& poller);
std::unique_ptr<Listener> listen(const ListenOptions& options);
// Counts the RDMA devices, and makes librdmacm let go of any that is being removed.
int refresh_devices();

}  // namespace sdp::verbs
