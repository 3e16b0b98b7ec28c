// Finds each new stream a link: a shared one with room, or one dialled for it.
#pragma once

#include <map>
#include <vector>

#include "sdp/fabric.hpp"

namespace sdp {

class Dialer : Pinned {
 public:
  Dialer(Hub& hub, Fabric& local, Fabric& verbs);
  ~Dialer();

  // The stream is connected already if a shared link had room, and failed already if nothing can be dialled.
  StreamPtr connect(const Route& route, std::uint16_t client_port);
  [[nodiscard]] bool has_link(const Route& route) const;
  // Forgets peers with which nothing is going on.
  void tick();

 private:
  class Peer;
  void close_surplus_links();

  Hub& hub_;
  Fabric& local_;
  Fabric& verbs_;
  std::map<Route, std::unique_ptr<Peer>> peers_;
  std::uint16_t last_port_;
};

}  // namespace sdp
