// A listening socket's SDP listeners, and the streams that wait for accept().
//
// After fork(), a link must land in a process that will accept from it. So a process takes links only
// once it has waited on the socket; a server's master, which never does, leaves them to its workers.
#pragma once

#include <deque>

#include "sdp/engine.hpp"

namespace sdp::preload {

class Socket;

class Backlog final : Acceptor, Poller::Handler {
 public:
  struct Arrival {
    StreamPtr stream;
    Address own;
    Address peer;
  };

  Backlog(Socket& socket, const ListenOptions& options, bool with_tcp)
      : socket_(socket), options_(options), with_tcp_(with_tcp) {}
  ~Backlog();

  // Returns the transports that listen; empty, with errno set, if no SDP does.
  std::string open();
  [[nodiscard]] bool has_stream() const { return !arrivals_->empty(); }
  // A stream, or a TCP client, waits.
  bool is_ready();
  Arrival take();
  // The program wants the UDP port on which we answer iWARP clients. False if we do not have it.
  bool give_up_udp_port(std::uint16_t port);
  void before_fork();
  void abandon();

 private:
  bool has_room(Transport transport) override;
  void accept(StreamPtr stream) override;
  void on_refused(Transport transport, Refusal reason) override;
  void on_events(std::uint32_t events) override;
  void start();
  void stop();

  Socket& socket_;
  ListenOptions options_;
  std::unique_ptr<Listener> local_;
  std::unique_ptr<Listener> verbs_;
  UniqueFd tcp_;  // Our own copy of the socket, for the poller.
  std::unique_ptr<std::deque<Arrival>> arrivals_ = std::make_unique<std::deque<Arrival>>();
  bool with_tcp_;
  bool with_verbs_ = false;
  bool started_ = false;
  bool waited_on_ = false;
};

}  // namespace sdp::preload
