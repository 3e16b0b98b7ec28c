// A link whose fabric is a queue in memory, so that a test decides when each message arrives.
#pragma once

#include <deque>

#include "sdp/protocol/hub.hpp"

namespace sdp::test {

class WiredLink final : public Link {
 public:
  WiredLink(Hub& hub, bool client, std::size_t messages_max)
      : Link(hub, Transport::Local, client), messages_max_(messages_max) {}

  static void join(WiredLink& client, WiredLink& server, std::uint32_t first_sequence) {
    const auto hello = client.greeting(nullptr);
    const auto ack = server.greeting(&hello);
    client.agree(hello, ack);
    server.agree(ack, hello);
    client.terms_.first_sequence = server.terms_.first_sequence = first_sequence;
    if (!server.admit(1)) return;
    client.on_established();
    server.on_established();
  }

  // Delivers our oldest message to `peer`, or our disconnect once there are none. False if there was neither.
  bool deliver_to(WiredLink& peer) {
    if (wire.empty()) {
      if (!is_closed() || peer.is_closed()) return false;
      peer.close(ECONNRESET);
      return true;
    }
    peer.receive(std::move(wire.front()));
    wire.pop_front();
    if (std::exchange(full_, false)) on_room();
    return true;
  }

  void receive(std::string message) {
    hub_.settle();
    lent_ = std::move(message);
    on_message(lent_);
  }

  [[nodiscard]] std::string describe() const override { return "memory"; }

  std::deque<std::string> wire;

 private:
  Buffer reserve(std::size_t /*least*/, std::size_t most, bool /*bulk*/) override {
    full_ |= wire.size() >= messages_max_;
    if (wire.size() >= messages_max_) return {};
    draft_.resize(most);
    return draft_;
  }
  void commit(std::size_t count) override { wire.push_back(draft_.substr(0, count)); }
  void transmit() override {}
  void disconnect(bool /*orderly*/) override {}
  [[nodiscard]] std::size_t fabric_memory_bytes() const override { return 0; }

  std::size_t messages_max_;
  std::string draft_;
  std::string lent_;
  bool full_ = false;
};

// Two hubs, and a link between them.
struct Pair final : Acceptor {
  Pair(const Settings& client_settings, const Settings& server_settings, std::size_t messages_max,
       std::uint32_t first_sequence)
      : client_hub(client_settings, client_budget),
        server_hub(server_settings, server_budget),
        client(client_hub.adopt(std::make_unique<WiredLink>(client_hub, true, messages_max))),
        server(server_hub.adopt(std::make_unique<WiredLink>(server_hub, false, messages_max))) {
    server.acceptor = this;
    WiredLink::join(client, server, first_sequence);
  }

  StreamPtr open() {
    StreamPtr stream = Stream::create(client_hub, 1);
    client.open(*stream);
    return stream;
  }

  // Delivers until both ends are silent. False if they never are.
  bool run_until_silent() {
    for (int round = 0; round < 100000; ++round) {
      client_hub.flush();
      server_hub.flush();
      const bool forth = client.deliver_to(server);
      const bool back = server.deliver_to(client);
      if (!forth && !back) return true;
    }
    return false;
  }

  bool has_room(Transport /*transport*/) override { return true; }
  void accept(StreamPtr stream) override { accepted.push_back(std::move(stream)); }
  void on_refused(Transport /*transport*/, Refusal /*reason*/) override { ++refusals; }

  Budget client_budget;
  Budget server_budget;
  Hub client_hub;
  Hub server_hub;
  WiredLink& client;
  WiredLink& server;
  std::vector<StreamPtr> accepted;
  int refusals = 0;
};

inline Settings small_settings(bool shared, std::uint16_t ring_min = 4, std::uint16_t ring_max = 16) {
  return {.buffer_bytes = 1024, .ring_min = ring_min, .ring_max = ring_max, .share_links = shared};
}

inline std::size_t write(Stream& stream, Bytes bytes) {
  const iovec whole = piece(bytes);
  return stream.write({&whole, 1});
}

}  // namespace sdp::test
