#pragma once

#include "sdp/base/address.hpp"

namespace sdp::local {

// Anyone can bind an abstract name. So the peer of `socket` counts as the server at `destination` only if
// it runs as root, as our own user, or as the owner of the TCP listener there.
bool is_trusted_listener(int socket, const Address& destination);

}  // namespace sdp::local
