// Commands that ask every member. Each sends a line for each member, and lines of progress between them.
#pragma once

#include "proxy/context/context.hpp"
#include "proxy/control/line_socket.hpp"

namespace proxy::control {

Json list_members(Services& worker, const LineSocket& client);
// `request` is a command for one proxy.
Json run_everywhere(const Json& request, Services& worker, const LineSocket& client);

struct MemberCommand {
  cluster::MemberPtr member;
  Json request;
};
// Returns each one's line too. That of a member that failed has its `problem`, and says whether it was
// `reached`.
std::vector<Json> run_each(const std::vector<MemberCommand>& commands, Services& worker,
                           const LineSocket& client);
// Throws if there is no cluster.
cluster::RosterPtr roster_of(Services& worker);

}  // namespace proxy::control
