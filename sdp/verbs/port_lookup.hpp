// How a client learns a server's iWARP port.
//
// iWARP runs on TCP, so it cannot listen on the port that the server's TCP socket has. A client must not
// guess either: an iWARP handshake is garbage to a plain TCP server, and the reply can crash Soft-iWARP. So
// it asks by UDP, at the server's own address and port number.
#pragma once

#include "sdp/fabric.hpp"

namespace sdp::verbs {

class PortAnswerer final : Poller::Handler {
 public:
  // Null, with errno set, if the UDP port is taken.
  static std::unique_ptr<PortAnswerer> open(const ListenOptions& options, std::uint16_t iwarp_port);
  ~PortAnswerer() { stop(); }
  void start(Poller& poller);
  void stop();

 private:
  PortAnswerer(UniqueFd socket, std::uint16_t port) : socket_(std::move(socket)), iwarp_port_(port) {}
  void on_events(std::uint32_t events) override;

  UniqueFd socket_;
  Poller* poller_ = nullptr;
  std::uint16_t iwarp_port_;
};

class PortLookup final : Poller::Handler {
 public:
  // Gets the port, or 0 and an errno value. It may destroy the lookup.
  using Callback = std::function<void(std::uint16_t port, int error)>;

  // Null, with errno set, on failure.
  static std::unique_ptr<PortLookup> open(Poller& poller, const Address& source, const Address& server,
                                          Callback on_answer);
  ~PortLookup();
  // Sends the question if it is due, at first or again. Returns when it next is.
  TimePoint ask(TimePoint now);

 private:
  PortLookup(Poller& poller, UniqueFd socket, Callback on_answer);
  void on_events(std::uint32_t events) override;

  Poller& poller_;
  UniqueFd socket_;
  Callback on_answer_;
  TimePoint next_question_;
  Duration interval_ = std::chrono::milliseconds(100);
  std::uint32_t nonce_ = 0;
};

}  // namespace sdp::verbs
