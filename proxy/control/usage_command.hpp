#pragma once

#include "proxy/context/context.hpp"
#include "proxy/control/line_socket.hpp"

namespace proxy::control {

// As run_command(). Any user may ask, and is told only of themselves.
Json tell_usage(const Json& request, Services& worker, const LineSocket& client);

}  // namespace proxy::control
