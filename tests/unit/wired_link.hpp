// A link whose fabric is a queue in memory, so that a test decides when each message arrives.
#pragma once

#include <deque>
#include <map>

#include "sdp/base/invariant.hpp"
#include "sdp/protocol/hub.hpp"

namespace sdp::test {

// What every passed descriptor holds, up to `size`.
class PatternSource final : public BypassSource {
 public:
  explicit PatternSource(const std::uint64_t& size) : size_(size) {}
  static char at(std::uint64_t offset) { return static_cast<char>((offset * 37) + (offset >> 8)); }

  bool read(std::uint64_t offset, Buffer into) override {
    for (char& byte : into) byte = at(offset++);
    return offset <= size_;
  }

 private:
  const std::uint64_t& size_;
};

class WiredLink final : public Link {
 public:
  WiredLink(Hub& hub, bool client, std::size_t messages_max)
      : Link(hub, Transport::Local, client), messages_max_(messages_max) {}

  static void join(WiredLink& client, WiredLink& server, std::uint32_t first_sequence) {
    auto hello = client.greeting(nullptr);
    auto ack = server.greeting(&hello);
    hello.pulls = ack.pulls = hello.bypass = ack.bypass = true;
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

  // Ends our read of the peer's memory, which later messages may have overtaken. False if there was none.
  bool finish_read(WiredLink& peer) {
    if (!read_ || is_closed()) return false;
    const wire::SrcAvail read = *std::exchange(read_, std::nullopt);
    const auto window = peer.windows_.find(read.key);
    const auto start =
        window == peer.windows_.end() ? 0 : reinterpret_cast<std::uintptr_t>(window->second.data());
    if (start == 0 || read.address < start || read.address - start > window->second.size() ||
        read.length > window->second.size() - (read.address - start)) {
      reads_denied += peer.is_closed() ? 0 : 1;
      close(ECONNRESET);
      return true;
    }
    hub_.settle();
    lent_ = window->second.substr(read.address - start, read.length);
    for (std::size_t at = 0; at < lent_.size(); at += terms_.unit)
      on_pulled(Bytes(lent_).substr(at, terms_.unit));
    return true;
  }

  void receive(std::string message) {
    hub_.settle();
    lent_ = std::move(message);
    on_message(lent_);
  }

  [[nodiscard]] std::string describe() const override { return "memory"; }

  [[nodiscard]] std::size_t windows_open() const { return windows_.size(); }

  std::deque<std::string> wire;
  int reads_denied = 0;
  bool loses_descriptors = false;
  std::uint64_t passed_size = UINT64_MAX;

 private:
  Buffer reserve(std::size_t /*least*/, std::size_t most, bool /*bulk*/) override {
    full_ |= wire.size() >= messages_max_;
    if (wire.size() >= messages_max_) return {};
    draft_.resize(most);
    return draft_;
  }
  void commit(std::size_t count) override { wire.push_back(draft_.substr(0, count)); }
  void transmit() override {}
  Window expose(Bytes bytes) override {
    windows_[++last_key_] = bytes;
    return {{this, [key = last_key_](WiredLink* link) { link->windows_.erase(key); }}, last_key_};
  }
  std::uint32_t pull(const wire::SrcAvail& from) override {
    SDP_INVARIANT(!read_);
    read_ = from;
    return from.length;
  }
  bool pass(int /*descriptor*/) override { return true; }
  std::unique_ptr<BypassSource> take_passed() override {
    return loses_descriptors ? nullptr : std::make_unique<PatternSource>(passed_size);
  }
  void disconnect(bool /*orderly*/) override {}
  [[nodiscard]] std::size_t fabric_memory_bytes() const override { return 0; }

  std::size_t messages_max_;
  std::string draft_;
  std::string lent_;
  std::map<std::uint32_t, Bytes> windows_;
  std::optional<wire::SrcAvail> read_;
  std::uint32_t last_key_ = 0;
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
      if (!forth && !back && !client.finish_read(server) && !server.finish_read(client)) return true;
    }
    return false;
  }

  // Less than would time a link out.
  void pass_time() {
    for (Hub* hub : {&client_hub, &server_hub}) {
      hub->now += std::chrono::milliseconds(150);
      if (client.stream_count() > 0 && server.stream_count() > 0) hub->tick();
    }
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
