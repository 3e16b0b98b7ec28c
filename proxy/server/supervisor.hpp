// Our dealings with whoever runs us: telling systemd how we are, and starting a successor in our own unit.
#pragma once

#include <string>
#include <vector>

namespace proxy {

// Lines such as "READY=1", as sd_notify(3) lists them. Does nothing outside a Type=notify unit.
void notify_systemd(const std::string& state);

// Runs our own command line again with --takeover, from whatever binary has that name now.
// Throws std::runtime_error.
void spawn_successor(std::vector<std::string> command);

}  // namespace proxy
