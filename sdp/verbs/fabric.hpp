// Links over RDMA. Nothing is opened until the first link needs it.
#pragma once

#include "sdp/fabric.hpp"
#include "sdp/verbs/device.hpp"

namespace sdp::verbs {

class VerbsFabric final : public Fabric, Poller::Handler {
 public:
  VerbsFabric(Hub& hub, Poller& poller);
  ~VerbsFabric() override;

  // Takes `id`, unless it cannot even be moved to this thread. `port` is the one that the listener was given.
  void accept(CmId& id, const wire::Greeting& hello, std::uint16_t port, Acceptor& acceptor);
  // A new id, whose address is being resolved. Null, with errno set, on failure.
  CmId resolve(const std::optional<Address>& source, const Address& destination);
  Poller& poller() { return poller_; }
  // Null, with errno set, if it cannot be opened.
  Device* device_of(const rdma_cm_id& id);

  Link* dial(const Route& route, std::uint16_t client_port) override;
  bool receive() override;
  void recycle() override;
  bool arm() override;
  void tick() override;
  void close() override { devices_.clear(); }
  void add_usage(Usage& usage) override;

 private:
  bool open_channel();
  void on_events(std::uint32_t events) override;

  Hub& hub_;
  Poller& poller_;
  EventChannel channel_;
  std::vector<std::unique_ptr<Device>> devices_;
  std::uint32_t next_seed_;
};

}  // namespace sdp::verbs
