// Gets rid of stored bytes that are wrong, or that a client doubts, wherever the cluster has them.
#pragma once

#include "proxy/context/context.hpp"

namespace proxy::upkeep {

// `keys` has one on each line.
void discard_here(Services& services, Bytes keys);
Task<Done> discard_elsewhere(Job& job, Services& services, std::string keys);
// Unlike those, these spare the key's other versions, and whatever is being fetched.
Task<Done> drop_version_here(Job& job, Services& services, std::string key, std::string validator);
// Once the origin has accepted a request that reloads, so that none of the old bytes join its reply's.
Task<Done> make_way_for_reload(const Context& context, const http::Response& reply, bool has_stripes);
// The origin has a new version, so the home must not hand out the old one's head.
void drop_version_at_home(Services& services, const cluster::Roster& roster, const store::ObjectKey& key);

}  // namespace proxy::upkeep
