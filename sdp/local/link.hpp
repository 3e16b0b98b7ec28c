// A link made of two rings in shared memory. Its Unix socket carries the handshake, then only
// doorbells and descriptors; the socket's end is how we learn that the peer has died.
#pragma once

#include "sdp/base/poller.hpp"
#include "sdp/fabric.hpp"
#include "sdp/local/passed.hpp"
#include "sdp/local/segment.hpp"
#include "sdp/protocol/link.hpp"

namespace sdp::local {

class LocalFabric;

class LocalLink final : public Link, Poller::Handler {
 public:
  // `server` is the address dialled, or listened on.
  LocalLink(Hub& hub, LocalFabric& fabric, UniqueFd socket, const Address& server, bool client);
  ~LocalLink() override;

  void send_hello(std::uint16_t client_port, const Address& source);
  void await_hello(const ListenOptions& listener) { listener_ = std::make_unique<ListenOptions>(listener); }
  bool poll();
  void recycle();
  // False, and still awake, if there is work.
  bool fall_asleep();
  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::optional<std::uint32_t> peer_user() const override { return peer_user_; }

  ListHook awake_hook;
  ListHook lending_hook;

 private:
  Buffer reserve(std::size_t least, std::size_t most, bool bulk) override;
  void commit(std::size_t count) override;
  void transmit() override;
  void disconnect(bool orderly) override;
  [[nodiscard]] std::size_t fabric_memory_bytes() const override;
  bool pass(int descriptor) override { return send_descriptor(socket_.get(), descriptor); }
  std::unique_ptr<BypassSource> take_passed() override { return passed_.take(socket_.get()); }
  void on_events(std::uint32_t events) override;

  void on_hello();
  void on_hello_ack();
  void refuse(Refusal reason);
  void start();
  void wake();
  void ring_doorbell();
  void take_messages(std::size_t bytes_max, std::size_t count);
  [[nodiscard]] bool room_returned();

  LocalFabric& fabric_;
  UniqueFd socket_;
  std::optional<std::uint32_t> peer_user_;  // Server side. Asked once, for all the link's streams.
  PassedDescriptors passed_;
  Segment segment_;
  RingWriter writer_;
  RingReader reader_;
  RingControl* in_ = nullptr;
  RingControl* out_ = nullptr;
  wire::Greeting hello_;
  std::unique_ptr<ListenOptions> listener_;  // Server side, until Hello.
  std::size_t charged_bytes_ = 0;
  std::uint32_t empty_polls_ = 0;
  std::uint32_t doorbells_unread_ = 0;
  bool waits_for_room_ = false;
};

}  // namespace sdp::local
