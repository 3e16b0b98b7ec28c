#pragma once

#include "proxy/io/loop.hpp"
#include "sdp/base/spare_descriptor.hpp"

namespace proxy {

class Worker;

// `count` listening sockets on one address, over which the kernel spreads connections. A port of 0 in
// `address` is replaced by the one chosen. They begin with all of `inherited`, so there may be more than
// `count`. Empty, with errno set, on failure.
std::vector<sdp::UniqueFd> listen_tcp(Address& address, unsigned count,
                                      std::vector<sdp::UniqueFd> inherited = {});

// Accepts from one of them for one worker.
class TcpListener final : sdp::Poller::Handler {
 public:
  TcpListener(Worker& worker, sdp::UniqueFd socket);
  ~TcpListener();

  // Takes all that the kernel has already accepted, which closing would reset.
  void accept_backlog();

 private:
  void on_events(std::uint32_t events) override;
  bool accept_one();

  Worker& worker_;
  sdp::UniqueFd socket_;
  sdp::SpareDescriptor spare_;
};

}  // namespace proxy
