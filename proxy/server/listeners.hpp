// Opens every transport on every address, and hands the links that arrive to the workers.
#pragma once

#include "proxy/config/config.hpp"
#include "proxy/io/loop.hpp"
#include "proxy/server/inheritance.hpp"

namespace proxy {

class Worker;

class Listeners : Pinned {
 public:
  // Before the workers run. Throws std::runtime_error if something that must listen cannot.
  Listeners(Loop& loop, const Config& config, std::span<const std::unique_ptr<Worker>> workers,
            Inheritance& inheritance);

  [[nodiscard]] bool serves(Transport transport) const;
  // "0.0.0.0:3128 (tcp, local)".
  [[nodiscard]] std::string describe() const;
  // Listens on RDMA devices that have come since. Only a host that has had one goes on looking by itself,
  // so that any other is wholly idle.
  void watch_devices();

  void add_to(Bequest& bequest) const;
  // Two processes cannot listen on one verbs port, so a successor needs ours closed.
  void pause_verbs();
  void resume_verbs();

 private:
  struct Endpoint {
    Address address;
    std::array<std::unique_ptr<sdp::Listener>, sdp::kTransports.size()> sdp;
    std::vector<int> tcp;  // The workers own them.
  };

  [[nodiscard]] bool wanted(Transport transport) const { return !named_ || named_->contains(transport); }
  void open(Endpoint& endpoint, Inheritance& inheritance);
  void open_tcp(Endpoint& endpoint, Inheritance& inheritance);
  bool open_sdp(Endpoint& endpoint, Transport transport, std::vector<sdp::UniqueFd> inherited = {});

  Loop& loop_;
  std::span<const std::unique_ptr<Worker>> workers_;
  std::optional<std::set<Transport>> named_;
  sdp::ListenOptions options_;  // But for the address.
  std::vector<Endpoint> endpoints_;
  DeferredCall device_watch_{loop_, [this] { watch_devices(); }};
  int devices_ = 0;
  bool had_devices_ = false;
  bool verbs_paused_ = false;
};

}  // namespace proxy
