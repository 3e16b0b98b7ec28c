// Fills a body from the cluster: it keeps several owners sending, a bounded way ahead of the readers.
#pragma once

#include "proxy/exchange/body_fill.hpp"

namespace proxy::exchange {

// In place of start_body_fill().
void read_in_stripes(const std::shared_ptr<Download>& download, cluster::RosterPtr roster,
                     cache::ClaimPtr claim);
// For a reader that has come to a stripe before its turn. False, with the claim left, if `download` is not
// reading in stripes.
bool hurry_stripe(const Download& download, cache::ClaimPtr& claim);

}  // namespace proxy::exchange
