// What a link is made of, as the engine sees it.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "sdp/base/poller.hpp"
#include "sdp/protocol/link.hpp"

namespace sdp {

class Fabric;

// A peer's request for a link. It may travel to another thread; destroying it refuses the peer.
class LinkRequest : Pinned {
 public:
  virtual ~LinkRequest() = default;
  // `fabric` is the accepting thread's, of this request's transport.
  virtual void accept(Fabric& fabric, Acceptor& acceptor) = 0;

  Transport transport = Transport::Local;
  std::uint32_t seed = 0;  // Modulo the number of engines, the one that should take it.
};

class Listener : Pinned {
 public:
  using Handler = std::function<void(std::unique_ptr<LinkRequest>)>;

  virtual ~Listener() = default;
  // Starts taking requests on `poller`'s thread. Until then they queue in the kernel.
  virtual void start(Poller& poller, Handler handler) = 0;
  virtual void stop() = 0;
  // Stands for stop() in a forked child, where the poller is the parent's.
  void forget_poller() { poller_ = nullptr; }
  // False once its device has gone: listen afresh.
  [[nodiscard]] virtual bool healthy() const { return true; }
  // A socket that another process can listen on too, by local::adopt(); -1 if it has none.
  [[nodiscard]] virtual int shareable_socket() const { return -1; }
  // Closes the UDP socket on which iWARP clients ask for the port. False if there was none.
  virtual bool give_up_udp_port() { return false; }

 protected:
  Poller* poller_ = nullptr;
  Handler handler_;
};

struct ListenOptions {
  Address address;
  bool dual_stack = false;  // An IPv6 wildcard that takes IPv4 too.
  std::string interface;    // If set, only this interface's addresses, as with SO_BINDTODEVICE.
  // iWARP runs on TCP, so it cannot have a port that a TCP socket has. 0: the address's if free, else any.
  std::uint16_t iwarp_port = 0;
  std::optional<std::uint8_t> type_of_service;  // As in Settings; iWARP takes it from the listener.

  // Whether a peer that dialled `destination` may be let in.
  [[nodiscard]] bool covers(const Address& destination) const;
};

// Null, with errno set, on failure. Verbs cannot listen on a loopback address, and says EADDRNOTAVAIL.
std::unique_ptr<Listener> listen(Transport transport, const ListenOptions& options);

struct Route {
  Address destination;
  std::optional<Address> source;
  std::optional<Transport> transport;  // Unset: local if it answers, else verbs.
  // If a shared verbs link is refused, dial again for a moment: the listener may be passing to a new process.
  bool redials = false;

  auto operator<=>(const Route&) const = default;
};

class Fabric : Pinned {
 public:
  virtual ~Fabric() = default;
  // Starts a link, owned by the hub. Null, with errno set, if it fails at once.
  virtual Link* dial(const Route& route, std::uint16_t client_port) = 0;
  // Takes in one batch of messages, without a system call. False if nothing happened.
  virtual bool receive() = 0;
  // Takes back the buffers that receive() lent, now that the hub has settled.
  virtual void recycle() = 0;
  // Asks for a wake-up through the poller. False if there is work already.
  virtual bool arm() = 0;
  virtual void tick() {}
  // Lets go of devices, once its links are gone.
  virtual void close() {}
  virtual void add_usage(Usage& /*usage*/) {}
};

}  // namespace sdp
