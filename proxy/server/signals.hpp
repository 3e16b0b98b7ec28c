// The daemon's signals are blocked until Server::run() takes them, so that one which comes earlier or later
// cannot kill. Call these before any thread starts.
#pragma once

namespace proxy {

// Only those that do not ask us to stop, so that a start which hangs on its config can still be ended.
void hold_reloads(bool held = true);
void hold_signals(bool held = true);

}  // namespace proxy
