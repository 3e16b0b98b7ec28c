// Links over shared memory, for a peer on this host.
#pragma once

#include "sdp/fabric.hpp"
#include "sdp/local/link.hpp"

namespace sdp::local {

class LocalFabric final : public Fabric {
 public:
  LocalFabric(Hub& hub, Poller& shared_poller) : poller(shared_poller), hub_(hub) {}

  void accept(UniqueFd socket, const ListenOptions& listener, Acceptor& acceptor);
  Link* dial(const Route& route, std::uint16_t client_port) override;
  bool receive() override;
  void recycle() override;
  bool arm() override;

  Poller& poller;
  // Links that we poll. The peer of any other rings its doorbell, so idle links cost nothing.
  List<LocalLink, &LocalLink::awake_hook> awake;
  List<LocalLink, &LocalLink::lending_hook> lending;

 private:
  Hub& hub_;
};

}  // namespace sdp::local
