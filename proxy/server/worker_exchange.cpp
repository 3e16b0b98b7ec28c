#include "proxy/server/worker_exchange.hpp"

#include "proxy/server/worker.hpp"

namespace proxy {

WorkerExchange::WorkerExchange(Worker& worker) : Exchange(worker.services), worker_(worker) {}

void WorkerExchange::serve(Connection& connection) {
  connection_ = &connection;
  Exchange::serve({&connection.channel(), connection.peer, connection.transport, &connection.own_upstream,
                   connection.interception.get()});
}

void WorkerExchange::on_replied(const log::Record& record, Duration measured) {
  ++connection_->requests;
  loop().coalescer().on_reply(loop().now() - std::exchange(connection_->last_replied, loop().now()));
  worker_.record(record, measured);
}

void WorkerExchange::on_intercepted(tls::SessionPtr session, exchange::Interception interception) {
  connection_->interception = std::make_unique<exchange::Interception>(std::move(interception));
  connection_->start_tls(std::move(session));
}

void WorkerExchange::on_finished(bool keep_alive) {
  if (keep_alive) {
    connection_->become_idle();
  } else {
    connection_->close();
  }
  worker_.recycle(*this);
}

}  // namespace proxy
