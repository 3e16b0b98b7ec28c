#pragma once

#include "proxy/exchange/exchange.hpp"

namespace proxy {

class Connection;
class Worker;

// An exchange as a worker runs it: lent to a connection for one request, then recycled.
class WorkerExchange final : public exchange::Exchange {
 public:
  explicit WorkerExchange(Worker& worker);

  // Serves the connection's next request, then hands the connection back or closes it.
  void serve(Connection& connection);
  // Adds the bytes that have moved since the last call to the worker's totals, so that a long download shows.
  void count_bytes();

 private:
  Task<Done> serve_member(const Context& call, Channel& channel) override;
  void on_replied(const log::Record& record, Duration measured) override;
  void on_intercepted(tls::SessionPtr session, doors::Interception interception) override;
  void on_finished(bool keep_alive) override;

  Worker& worker_;
  Connection* connection_ = nullptr;
  std::uint64_t sent_counted_ = 0;
  std::uint64_t received_counted_ = 0;
};

}  // namespace proxy
