// Carries a stream on for a descriptor that we cannot answer ourselves, or that has been closed.
//
// The program's descriptor is a real TCP socket that was never connected. To bridge it, we connect it over
// loopback to a socket of ours, and pump between that and the stream. Every copy of the descriptor, in any
// process, then works; and a reset stays a reset, which a Unix socket pair could not carry.
#pragma once

#include "sdp/preload/bridge_socket.hpp"
#include "sdp/preload/outlet.hpp"

namespace sdp::preload {

class Bridge final : Poller::Handler, Stream::Observer {
 public:
  // With no `socket`, it only sends what is buffered, and closes. A bridge frees itself.
  static void start(std::unique_ptr<Outlet> outlet, std::unique_ptr<BridgeSocket> socket);

  struct Census {
    std::size_t open = 0;
    std::size_t on_verbs = 0;
    std::size_t sending = 0;  // Have bytes from the program that the stream has not taken.
    std::uint64_t bytes_moved = 0;
  };
  static Census census();
  static void reset_all();
  // After a fork whose child carries the bridges on: the parent calls the first, and the child the second.
  static void give_all_to_child();
  static void take_all_from_parent();
  // In any other forked child.
  static void abandon_all();

  ListHook hook;

 private:
  Bridge(std::unique_ptr<Outlet> outlet, std::unique_ptr<BridgeSocket> socket);
  ~Bridge() = default;
  void on_events(std::uint32_t /*events*/) override { pump(); }
  void on_stream_events(unsigned /*events*/) override { pump(); }
  void pump();
  // Each returns false if its socket has broken.
  bool pump_to_program();
  bool pump_to_peer();

  std::unique_ptr<Outlet> outlet_;
  std::unique_ptr<BridgeSocket> socket_;
  bool told_end_ = false;
  bool heard_end_ = false;
  bool sending_ = false;
};

}  // namespace sdp::preload
