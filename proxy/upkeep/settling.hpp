// Takes what this member has fetched and delivered to the one that keeps the cluster's debt. See
// usage/savings.hpp.
#pragma once

#include "proxy/context/context.hpp"

namespace proxy::upkeep {

// Goes on until all is settled.
void settle_savings(Services& services);
cluster::Reply take_settlement(Services& services, const cluster::Question& settlement);

}  // namespace proxy::upkeep
