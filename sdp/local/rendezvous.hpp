// How a client finds a listener on its own host: an abstract Unix socket named for address and port.
#pragma once

#include "sdp/fabric.hpp"

namespace sdp::local {

std::unique_ptr<Listener> listen(const ListenOptions& options);
// Listens on a socket that another listener, made with the same options, has shared.
std::unique_ptr<Listener> adopt(UniqueFd socket, const ListenOptions& options);

// A non-blocking socket connected to a listener that we trust. Else invalid, with errno ECONNREFUSED
// for no listener, EACCES for an untrusted one and ENETUNREACH for another host's address.
UniqueFd connect_to_listener(const Address& destination);

// One packet, with a descriptor or without.
bool send_packet(int socket, Bytes packet, int attached = -1);
// Returns the packet's size, 0 at the end, or -1.
ssize_t receive_packet(int socket, Buffer packet, UniqueFd* attached);
// Invalid if none came with it.
UniqueFd attached_to(const msghdr& message);

}  // namespace sdp::local
