#include "proxy/server/connection.hpp"

#include <cstring>

#include "proxy/server/worker.hpp"
#include "proxy/server/worker_exchange.hpp"
#include "proxy/tls/tls_channel.hpp"

namespace proxy {

Connection::Connection(Worker& worker, std::unique_ptr<Channel> channel, const Address& client,
                       Transport over, bool by_client)
    : Actor(worker.loop()),
      peer(client),
      id(worker.next_connection_id()),
      opened(loop().now()),
      transport(over),
      by_client_(by_client),
      worker_(worker),
      channel_(std::move(channel)) {
  worker_.connections.push_back(*this);
  trace("accepted");
  become_idle();
}

Connection::~Connection() {
  trace(channel_->error() == 0 ? "closed" : std::strerror(channel_->error()));
  if (is_recorded) worker_.recordings.erase(this);
  worker_.shared.admission.leave(peer, by_client_);
}

void Connection::trace(const char* event) const {
  if (worker_.config().sdp.debug)
    log::debug(http::join(name_of(transport), " connection ", id, " from ", peer.text(), ": ", event));
}

void Connection::become_idle() {
  exchange = nullptr;
  channel_->actor = this;
  set_deadline(loop().now() + worker_.config().http.idle_timeout);
  if (channel_->has_input()) wake();
  if (worker_.draining()) drain();
}

void Connection::start_tls(tls::SessionPtr session) {
  channel_ = std::make_unique<tls::TlsChannel>(loop(), std::move(channel_), std::move(session));
  requests = 0;  // Its first is yet to come.
}

void Connection::drain() {
  // A request may be on its way, and a first one would not be sent again.
  const Duration grace =
      worker_.has_successor() ? Duration(kTimeToMoveOver) : Milliseconds(requests == 0 ? 1000 : 100);
  if (exchange == nullptr) set_deadline(loop().now() + grace);
}

void Connection::close() { delete this; }

void Connection::act() {
  if (exchange != nullptr) return;
  if (channel_->at_end() || channel_->read_failed()) return close();
  if (!channel_->has_input()) {
    if (loop().now() >= deadline()) close();
    return;
  }
  set_deadline(kNever);
  exchange = &worker_.take_exchange();
  exchange->serve(*this);
}

std::size_t Connection::memory_bytes() const {
  constexpr std::size_t kAllocatorBytes = 32;  // Its headers, on this object and the channel.
  return sizeof *this + kAllocatorBytes + channel_->memory_bytes() +
         (exchange != nullptr ? exchange->memory_bytes() : 0);
}

}  // namespace proxy
