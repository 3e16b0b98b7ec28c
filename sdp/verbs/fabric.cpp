#include "sdp/verbs/fabric.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "sdp/protocol/hub.hpp"
#include "sdp/verbs/entry.hpp"

namespace sdp::verbs {

std::unique_ptr<Fabric> make_fabric(Hub& hub, Poller& poller) {
  return std::make_unique<VerbsFabric>(hub, poller);
}

VerbsFabric::VerbsFabric(Hub& hub, Poller& poller) : hub_(hub), poller_(poller), next_seed_(getpid()) {}

VerbsFabric::~VerbsFabric() {
  if (channel_) poller_.remove(channel_->fd, *this);
}

bool VerbsFabric::open_channel() {
  if (channel_) return true;
  channel_ = open_event_channel();
  return channel_ && poller_.add(channel_->fd, EPOLLIN, *this);
}

Device* VerbsFabric::device_of(const rdma_cm_id& id) {
  errno = ENODEV;
  if (id.verbs == nullptr) return nullptr;
  for (const auto& device : devices_) {
    if (device->hardware() == id.verbs->device && !device->lost()) return device.get();
  }
  keep_across_fork(id.verbs->cmd_fd);  // librdmacm keeps this context for the life of the process.
  auto device = Device::open(hub_, poller_, *id.verbs->device);
  return device ? devices_.emplace_back(std::move(device)).get() : nullptr;
}

void VerbsFabric::accept(CmId& id, const wire::Greeting& hello, std::uint16_t port, Acceptor& acceptor) {
  if (!open_channel() || rdma_migrate_id(id.get(), channel_.get()) != 0) {
    return acceptor.on_refused(Transport::Verbs, errno == EMFILE ? Refusal::Descriptors : Refusal::Device);
  }
  auto& link = hub_.adopt(std::make_unique<VerbsLink>(hub_, *this, std::move(id), false));
  link.acceptor = &acceptor;
  link.answer(hello, port);
}

CmId VerbsFabric::resolve(const std::optional<Address>& source, const Address& destination) {
  constexpr int kResolveTimeoutMs = 5000;
  CmId id = open_channel() ? create_id(*channel_) : nullptr;
  SocketAddress to = destination.to_socket();
  SocketAddress from = source.value_or(Address{}).with_port(0).to_socket();
  if (id) set_path_options(*id, hub_.settings.type_of_service, hub_.settings.ack_timeout);
  if (id && rdma_resolve_addr(id.get(), source ? from.get() : nullptr, to.get(), kResolveTimeoutMs) == 0)
    return id;
  if (errno != EMFILE) errno = ENETUNREACH;
  return nullptr;
}

Link* VerbsFabric::dial(const Route& route, std::uint16_t client_port) {
  CmId id = resolve(route.source, route.destination);
  if (!id) return nullptr;
  auto& link = hub_.adopt(std::make_unique<VerbsLink>(hub_, *this, std::move(id), true));
  link.prepare_hello(route.destination, client_port, next_seed_++);
  return &link;
}

void VerbsFabric::on_events(std::uint32_t /*events*/) {
  // Bounded, so that a storm of connects cannot keep completions waiting.
  for (int count = 0; count < 64; ++count) {
    const auto event = next_event(*channel_);
    if (!event) return;
    static_cast<VerbsLink*>(event->id->context)->on_cm_event(*event);
  }
}

bool VerbsFabric::receive() {
  bool worked = false;
  for (const auto& device : devices_) worked |= device->receive();
  return worked;
}

void VerbsFabric::recycle() {
  for (const auto& device : devices_) device->recycle();
}

bool VerbsFabric::arm() {
  return std::ranges::all_of(devices_, [](const auto& device) { return device->arm(); });
}

void VerbsFabric::tick() {
  const bool any_lost = std::ranges::any_of(devices_, &Device::lost);
  std::erase_if(devices_, [this](const auto& device) { return device->expiry() <= hub_.now; });
  if (any_lost) refresh_devices();
  for (const auto& device : devices_) hub_.wake_by(device->tick());
}

void VerbsFabric::add_usage(Usage& usage) {
  for (const auto& device : devices_) device->add_usage(usage);
}

}  // namespace sdp::verbs
