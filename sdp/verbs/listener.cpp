#include <cerrno>

#include "sdp/verbs/entry.hpp"
#include "sdp/verbs/fabric.hpp"

namespace sdp::verbs {
namespace {

// The kernel cuts this to net.rdma_ucm.max_backlog.
constexpr int kBacklog = 65535;

class Request final : public LinkRequest {
 public:
  Request(std::shared_ptr<rdma_event_channel> channel, const CmEvent& event)
      : channel_(std::move(channel)),
        id_(event.id),
        hello_(wire::decode_greeting(wire::Mid::Hello, event.private_data.bytes())) {
    transport = Transport::Verbs;
    if (hello_) seed = hello_->seed;
  }

  ~Request() override {
    if (id_) rdma_reject(id_.get(), nullptr, 0);
  }

  void accept(Fabric& fabric, Acceptor& acceptor) override {
    if (!hello_) return acceptor.on_refused(Transport::Verbs, Refusal::BadHello);
    static_cast<VerbsFabric&>(fabric).accept(id_, *hello_, acceptor);
  }

 private:
  std::shared_ptr<rdma_event_channel> channel_;  // The id lives on it until it is accepted.
  CmId id_;
  std::optional<wire::Greeting> hello_;
};

class VerbsListener final : public Listener, Poller::Handler {
 public:
  VerbsListener(ListenOptions options, EventChannel channel, CmId id)
      : options_(std::move(options)), channel_(std::move(channel)), id_(std::move(id)) {}
  ~VerbsListener() override { stop(); }

  void start(Poller& poller, Listener::Handler handler) override {
    poller_ = &poller;
    handler_ = std::move(handler);
    poller.add(channel_->fd, EPOLLIN, *this);
  }

  void stop() override {
    if (poller_ != nullptr) std::exchange(poller_, nullptr)->remove(channel_->fd, *this);
  }

  [[nodiscard]] bool healthy() const override { return id_ != nullptr; }

 private:
  void on_events(std::uint32_t /*events*/) override {
    while (const auto event = next_event(*channel_)) {
      if (event->type == RDMA_CM_EVENT_CONNECT_REQUEST) {
        auto request = std::make_unique<Request>(channel_, *event);
        const auto dialled = Address::from(rdma_get_local_addr(event->id));
        if (dialled && options_.covers(*dialled)) handler_(std::move(request));
      } else if (event->id == id_.get() && event->type == RDMA_CM_EVENT_DEVICE_REMOVAL) {
        id_.reset();
      }
    }
  }

  ListenOptions options_;
  std::shared_ptr<rdma_event_channel> channel_;
  CmId id_;
};

}  // namespace

std::unique_ptr<Listener> listen(const ListenOptions& options) {
  // The connection manager takes a loopback address for a wildcard, which would let the whole fabric in.
  errno = EADDRNOTAVAIL;
  if (options.address.is_loopback()) return nullptr;
  EventChannel channel = open_event_channel();
  rdma_cm_id* raw = nullptr;
  if (!channel || rdma_create_id(channel.get(), &raw, nullptr, RDMA_PS_TCP) != 0) return nullptr;
  CmId id(raw);
  int one_family = options.dual_stack ? 0 : 1;
  SocketAddress address = options.address.to_socket();
  if (rdma_set_option(raw, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &one_family, sizeof one_family) != 0 ||
      rdma_bind_addr(raw, address.get()) != 0 || rdma_listen(raw, kBacklog) != 0) {
    const int cause = errno;
    id.reset();
    channel.reset();
    errno = cause;
    return nullptr;
  }
  return std::make_unique<VerbsListener>(options, std::move(channel), std::move(id));
}

}  // namespace sdp::verbs
