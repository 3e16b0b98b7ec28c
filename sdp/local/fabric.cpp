#include "sdp/local/fabric.hpp"

#include "sdp/local/rendezvous.hpp"
#include "sdp/protocol/hub.hpp"

namespace sdp::local {

void LocalFabric::accept(UniqueFd socket, const ListenOptions& listener, Acceptor& acceptor) {
  if (!socket) return acceptor.on_refused(Transport::Local, Refusal::Descriptors);
  auto& link =
      hub_.adopt(std::make_unique<LocalLink>(hub_, *this, std::move(socket), listener.address, false));
  link.acceptor = &acceptor;
  link.await_hello(listener);
}

Link* LocalFabric::dial(const Route& route, std::uint16_t client_port) {
  // As in TCP, the wildcard address means this host.
  Address destination = route.destination;
  if (destination.is_wildcard())
    destination.ip = (destination.is_v4() ? Address::loopback_v4() : Address::loopback_v6()).ip;
  UniqueFd socket = connect_to_listener(destination);
  if (!socket) return nullptr;
  auto& link = hub_.adopt(std::make_unique<LocalLink>(hub_, *this, std::move(socket), destination, true));
  link.send_hello(client_port, route.source.value_or(destination));
  return &link;
}

bool LocalFabric::receive() {
  bool worked = false;
  for (auto at = awake.begin(); at != awake.end();) worked |= (at++)->poll();
  return worked;
}

void LocalFabric::recycle() {
  while (LocalLink* link = lending.dequeue()) link->recycle();
}

bool LocalFabric::arm() {
  while (!awake.empty()) {
    if (!awake.front().fall_asleep()) return false;
  }
  return true;
}

}  // namespace sdp::local
