#include "proxy/context/members.hpp"

namespace proxy {

cluster::RosterPtr roster_for(const Context& context, const std::optional<Destination>& origin) {
  if (context.config->cluster.members.empty()) return nullptr;
  cluster::RosterPtr roster = context.services.peers.membership.roster();
  if (!roster || (roster->self && roster->members.size() == 1)) return nullptr;
  return origin && access::differs_by_host(origin->address) && !roster->is_on_one_host ? nullptr : roster;
}

cluster::RosterPtr roster_for(const Context& context, const http::Url& url) {
  return roster_for(context, url.literal ? std::optional(Destination{*url.literal}) : std::nullopt);
}

cluster::MemberPtr home_among(Services& services, const cluster::Roster& roster, Bytes key) {
  const auto best = cluster::Placement(roster.ids, key).best(0, [&](std::size_t member) {
    return member == roster.self || services.peers.is_up(roster.members[member]);
  });
  return best && !roster.members[*best]->is_self ? roster.members[*best] : nullptr;
}

cluster::Question question_about(cluster::Question::Kind kind, const upstream::Order& order,
                                 const Config& config) {
  std::string head;
  upstream::append_request_head(head, order, nullptr, config);
  return {.kind = kind,
          .text = http::join(order.request.method, " ", order.request.url.key, " HTTP/1.1",
                             Bytes(head).substr(head.find("\r\n"))),
          .key = std::string(order.request.key()),
          .client = order.caller.client.text(),
          .user = std::string(order.caller.user()),
          .account = upstream::account_name(order.caller),
          .usage_name = usage::user_of(order.caller)};
}

}  // namespace proxy
