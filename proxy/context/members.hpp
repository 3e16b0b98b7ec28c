// Which members a request may turn to, and how it is put to them.
#pragma once

#include "proxy/context/context.hpp"

namespace proxy {

// Null if there is no cluster, or the other members would reach something else at `origin`.
cluster::RosterPtr roster_for(const Context& context, const std::optional<Destination>& origin);
// Before its origin's address is known.
cluster::RosterPtr roster_for(const Context& context, const http::Url& url);
// The first in rank that is up. Null if it is this member.
cluster::MemberPtr home_among(Services& services, const cluster::Roster& roster, Bytes key);
// With the request as `order` would send it to the origin.
cluster::Question question_about(cluster::Question::Kind kind, const upstream::Order& order,
                                 const Config& config);

inline store::Source furthest_source(const Context& context) {
  return context.caller.is_relayed() ? store::Source::Origin : store::Source::Relay;
}
inline bool is_striped(const store::Body& body) { return body.is_striped && body.has_ranges(); }

}  // namespace proxy
