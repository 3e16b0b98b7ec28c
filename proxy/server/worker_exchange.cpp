#include "proxy/server/worker_exchange.hpp"

#include "proxy/member/session.hpp"
#include "proxy/server/worker.hpp"

namespace proxy {

WorkerExchange::WorkerExchange(Worker& worker) : Exchange(worker.services), worker_(worker) {}

void WorkerExchange::serve(Connection& connection) {
  connection_ = &connection;
  sent_counted_ = received_counted_ = 0;
  Exchange::serve(
      {&connection.channel(), connection.peer, connection.transport, &connection.own_upstream,
       connection.interception.get(),
       connection.unix_user != Connection::kNoUser ? std::optional(connection.unix_user) : std::nullopt,
       connection.is_recorded ? worker_.recordings[&connection].lock() : nullptr});
}

Task<Done> WorkerExchange::serve_member(const Context& call, Channel& channel) {
  return member::serve(call, channel);
}

void WorkerExchange::count_bytes() {
  if (is_member_call()) return;
  auto& totals = worker_.counters.transports[index_of(connection_->transport)];
  totals.bytes_sent += bytes_sent() - std::exchange(sent_counted_, bytes_sent());
  totals.bytes_received += bytes_received() - std::exchange(received_counted_, bytes_received());
}

void WorkerExchange::on_replied(const log::Record& record, Duration measured) {
  ++connection_->requests;
  loop().coalescer().on_reply(loop().now() - std::exchange(connection_->last_replied, loop().now()));
  count_bytes();
  worker_.record(record, measured);
}

void WorkerExchange::on_intercepted(tls::SessionPtr session, doors::Interception interception) {
  connection_->interception = std::make_unique<doors::Interception>(std::move(interception));
  connection_->start_tls(std::move(session));
}

void WorkerExchange::on_finished(bool keep_alive) {
  if (keep_alive) {
    connection_->become_idle();
  } else {
    count_bytes();
    connection_->close();
  }
  worker_.recycle(*this);
}

}  // namespace proxy
