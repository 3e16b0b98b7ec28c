// What the proxy does for `sdproxy cache`. These run on threads of their own, and may wait for the disk.
#pragma once

#include "proxy/context/context.hpp"
#include "proxy/control/line_socket.hpp"

namespace proxy::control {

// Sends what it has to say as it goes, and returns its last word. Throws what it has to complain of.
Json run_command(const Json& request, Services& worker, const LineSocket& client);

}  // namespace proxy::control
