// Commands that ask every member. Each sends a line for each member, and lines of progress between them.
#pragma once

#include "proxy/control/line_socket.hpp"
#include "proxy/exchange/context.hpp"

namespace proxy::control {

Json list_members(exchange::Services& worker, const LineSocket& client);
// `request` is a command for one proxy.
Json run_everywhere(const Json& request, exchange::Services& worker, const LineSocket& client);

}  // namespace proxy::control
