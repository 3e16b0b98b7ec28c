// Commands that ask every member. Each sends a line for each member, and lines of progress between them.
#pragma once

#include "proxy/context/context.hpp"
#include "proxy/control/line_socket.hpp"

namespace proxy::control {

Json list_members(Services& worker, const LineSocket& client);
// `request` is a command for one proxy.
Json run_everywhere(const Json& request, Services& worker, const LineSocket& client);

}  // namespace proxy::control
