// A connection from another member of the cluster: its handshake, then its questions, one at a time.
#pragma once

#include "proxy/context/context.hpp"

namespace proxy::member {

Task<Done> serve(const Context& call, Channel& client);

}  // namespace proxy::member
