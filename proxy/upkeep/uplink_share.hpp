// Keeps the whole cluster within cluster.origin_bytes_per_second_max. All pay one member for what they take.
#pragma once

#include "proxy/context/context.hpp"

namespace proxy::upkeep {

void pay_for_uplink(Services& services, std::shared_ptr<upstream::Account> account);
// That member's part.
cluster::Reply take_payment(Services& services, const cluster::Question& payment);

}  // namespace proxy::upkeep
