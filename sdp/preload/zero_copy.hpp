#pragma once

#include "sdp/preload/runtime.hpp"
#include "sdp/preload/socket.hpp"

namespace sdp::preload {

// Waits while the peer reads a blocking write straight from the program's memory. Returns as Runtime::wait()
// does, but only when the peer can read no more, even if a signal or a timeout cuts the write short.
int await_advert(Socket& socket, Advert& advert, const Wait& how);

}  // namespace sdp::preload
