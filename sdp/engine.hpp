// All the SDP streams of one thread, for any event loop to drive.
//
//   for (;;) {
//     engine.set_time(Clock::now());
//     if (engine.turn() || !engine.arm()) poller.run();
//     else sleep until poller.fd() is readable or engine.deadline(), then poller.run();
//   }
//
// Writes are batched: they leave at the next turn() or flush(). Streams must be closed before the engine
// dies.
#pragma once

#include "sdp/base/spin_policy.hpp"
#include "sdp/dialer.hpp"
#include "sdp/protocol/hub.hpp"

namespace sdp {

class Engine : Pinned {
 public:
  Engine(Poller& poller, Settings settings, Budget& budget);
  ~Engine();

  StreamPtr connect(const Route& route, std::uint16_t client_port = 0) {
    return dialer_.connect(route, client_port);
  }
  [[nodiscard]] bool has_link(const Route& route) const { return dialer_.has_link(route); }
  void accept(std::unique_ptr<LinkRequest> request, Acceptor& acceptor);
  // Links that `acceptor` took stay up for their streams, and open no more.
  void stop_accepting(Acceptor& acceptor);
  // Tells those links' clients to dial again for new streams. Streams that are on their way are still
  // accepted.
  void retire_links(const Acceptor& acceptor);

  void set_time(TimePoint now) { hub_.now = now; }
  [[nodiscard]] TimePoint now() const { return hub_.now; }
  // Receives a batch, calls observers and sends. False if nothing happened.
  bool turn();
  void flush() { hub_.flush(); }
  // Prepares for sleep. False if there is work, which the next turn() will do.
  bool arm();
  [[nodiscard]] TimePoint deadline() const { return hub_.deadline; }
  [[nodiscard]] bool has_links() const { return !hub_.links.empty(); }
  // Whether everything written has left this process's care. If not, keep turning and ask again.
  [[nodiscard]] bool confirm_flushed();

  // Resets every verbs link and closes the devices, so that a forked child can carry on with the rest.
  void close_verbs();

  // Takes the ring limits, the zero-copy threshold and `debug` from `settings`, for live streams too.
  void retune(const Settings& settings);
  [[nodiscard]] const Counters& counters() const { return hub_.counters; }
  [[nodiscard]] Usage usage();
  ChunkPool& chunks() { return hub_.inboxes.chunks; }

 private:
  void settle();

  Hub hub_;
  std::unique_ptr<Fabric> local_;
  std::unique_ptr<Fabric> verbs_;
  Dialer dialer_;
  bool received_while_arming_ = false;
};

}  // namespace sdp
