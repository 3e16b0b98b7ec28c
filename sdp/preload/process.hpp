// What fork(), exec() and exit() mean for the connections of a process.
#pragma once

namespace sdp::preload {

// These three need the runtime's lock.
void watch_forks();
// Bridges the sockets that a new program would inherit.
void prepare_for_spawn();
void prepare_for_exec();

// Sends what is still buffered, and closes every connection as the kernel would.
void prepare_for_exit(bool flush_stdio);

}  // namespace sdp::preload
