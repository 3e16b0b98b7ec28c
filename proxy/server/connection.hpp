#pragma once

#include "proxy/doors/doors.hpp"
#include "proxy/upstream/pool.hpp"

namespace proxy {

class WorkerExchange;
class Worker;

// A client's connection. Between requests this and its channel are all that exists of it: no buffer,
// no parser, no coroutine. It owns itself, and ends by close().
class Connection final : public Actor {
 public:
  static constexpr std::uint32_t kNoUser = UINT32_MAX;

  Connection(Worker& worker, std::unique_ptr<Channel> channel, const Address& client, Transport over,
             bool by_client);

  void become_idle();
  void start_tls(tls::SessionPtr session);
  void close();
  // Closes it soon, if it is between requests.
  void drain();
  [[nodiscard]] Channel& channel() const { return *channel_; }
  [[nodiscard]] std::size_t memory_bytes() const;

  Address peer;
  std::uint64_t id;
  TimePoint opened;
  TimePoint last_replied = opened;
  std::uint64_t requests = 0;
  WorkerExchange* exchange = nullptr;
  upstream::ConnectionPtr own_upstream;  // One that an origin has logged in as this client's.
  std::unique_ptr<const doors::Interception> interception;
  sdp::ListHook worker_hook;
  std::uint32_t unix_user = kNoUser;
  Transport transport;
  bool is_recorded = false;  // Its worker knows by which pin.

 private:
  ~Connection() override;
  void act() override;
  void trace(const char* event) const;

  bool by_client_;
  Worker& worker_;
  std::unique_ptr<Channel> channel_;
};

}  // namespace proxy
