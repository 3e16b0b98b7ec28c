#pragma once

#include "sdp/base/address.hpp"
#include "sdp/base/unique_fd.hpp"

namespace sdp::verbs {

// A non-blocking socket of `type`; invalid, with errno set, on failure. A TCP one only keeps its port from
// being given to others: Soft-iWARP can still listen there.
inline UniqueFd bound_socket(int type, const Address& address, bool dual_stack) {
  UniqueFd opened(socket(address.family(), type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!opened) return opened;
  const int reuse = type == SOCK_STREAM ? 1 : 0;
  const int v6_only = dual_stack ? 0 : 1;
  setsockopt(opened.get(), SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse);
  if (!address.is_v4()) setsockopt(opened.get(), IPPROTO_IPV6, IPV6_V6ONLY, &v6_only, sizeof v6_only);
  const SocketAddress name = address.to_socket();
  if (bind(opened.get(), name.get(), name.length) != 0) opened.reset();
  return opened;
}

}  // namespace sdp::verbs
