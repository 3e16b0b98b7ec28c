// Talking to a running proxy over its control socket, and showing what it says.
#pragma once

#include "proxy/control/line_socket.hpp"

namespace proxy::cli {

using control::Json;

// Returns the proxy's last word. `on_line` gets all before that.
Json command(const Config& config, const Json& request, const std::function<void(const Json&)>& on_line);
// If the proxy has hung up, throws what it last complained of.
void tell(control::LineSocket& socket, const Json& message, int attached = -1);
// As command(), once the request has been sent.
Json last_word(control::LineSocket& socket, const std::function<void(const Json&)>& on_line);
// Throws what the proxy complains of.
Json next_line(control::LineSocket& socket);
// For one that asks every member. Leaves a line for each in `members`.
Json command_members(const Config& config, const Json& request, Json& members);

// The number, if it has no name here.
std::string name_of_user(std::uint32_t user);
std::string in_units(std::uint64_t bytes);
// JSON carries only UTF-8, and a terminal must not be sent controls.
std::string printable(Bytes text);
// On stderr, if that is a terminal.
void show_progress(Bytes label, const Json& progress);
void clear_progress();

}  // namespace proxy::cli
