#pragma once

#include "proxy/config/config.hpp"

namespace proxy::upstream {

// Puts the parents in the order to try them for `url`: those that are up first, by rendezvous hash. So each
// URL has one home, the parents' caches add up, and losing a parent moves only its own URLs.
void rank_parents(std::vector<const Parent*>& parents, Bytes url, TimePoint now);

}  // namespace proxy::upstream
