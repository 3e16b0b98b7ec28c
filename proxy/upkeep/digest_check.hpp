// Checks a stored body against the SHA-256 in its URL, in a job that no client waits for.
#pragma once

#include "proxy/context/context.hpp"

namespace proxy::upkeep {

// Does nothing unless the body is whole, and has yet to be checked.
void check_digest(const Context& context, const store::EntryPtr& entry);
// Answers MayHash or Hashed, as the object's home.
cluster::Reply keep_ledger(Services& services, const cluster::Question& question);

}  // namespace proxy::upkeep
