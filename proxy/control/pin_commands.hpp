// What the proxy does for `sdproxy pin`. Any user may ask, and sees only their own pins.
#pragma once

#include "proxy/context/context.hpp"
#include "proxy/control/control.hpp"
#include "proxy/control/line_socket.hpp"
#include "proxy/pins/recording.hpp"

namespace proxy::control {

// As run_command().
Json run_pin_command(const Json& request, Services& worker, LineSocket& client, const Hooks& hooks);

// Opens a port that only the client's user may use, and records all that comes by it until the client says
// that its command has ended.
void record_command(const std::shared_ptr<pins::Recording>& recording, const Config& config,
                    LineSocket& client, const Hooks& hooks);

}  // namespace proxy::control
