#include "sdp/engine.hpp"

#include <algorithm>

#include "sdp/local/fabric.hpp"
#include "sdp/local/rendezvous.hpp"
#include "sdp/verbs/entry.hpp"

namespace sdp {

bool ListenOptions::covers(const Address& destination) const {
  if (!interface.empty() && !is_address_of(interface, destination)) return false;
  if (!address.is_wildcard()) return destination.ip == address.ip;
  return dual_stack || destination.is_v4() == address.is_v4();
}

std::unique_ptr<Listener> listen(Transport transport, const ListenOptions& options) {
  if (transport == Transport::Local) return local::listen(options);
  return verbs::listen(options);
}

Engine::Engine(Poller& poller, Settings settings, Budget& budget)
    : hub_(std::move(settings), budget),
      local_(std::make_unique<local::LocalFabric>(hub_, poller)),
      verbs_(verbs::make_fabric(hub_, poller)),
      dialer_(hub_, *local_, *verbs_) {
  hub_.now = Clock::now();
}

Engine::~Engine() {
  hub_.flush();
  hub_.close_links();
}

void Engine::accept(std::unique_ptr<LinkRequest> request, Acceptor& acceptor) {
  request->accept(request->transport == Transport::Local ? *local_ : *verbs_, acceptor);
}

void Engine::stop_accepting(Acceptor& acceptor) {
  for (Link& link : hub_.links) {
    if (link.acceptor == &acceptor) link.stop_accepting();
  }
}

void Engine::retire_links(const Acceptor& acceptor) {
  for (Link& link : hub_.links) {
    if (link.acceptor == &acceptor) link.retire();
  }
}

void Engine::settle() {
  hub_.settle();
  local_->recycle();
  verbs_->recycle();
}

bool Engine::turn() {
  // Its readers have had no turn yet, so settling would only copy it aside.
  if (!std::exchange(received_while_arming_, false)) settle();
  if (hub_.now >= hub_.deadline) {
    hub_.tick();
    settle();
    verbs_->tick();
    dialer_.tick();
  }
  bool worked = local_->receive();
  worked |= verbs_->receive();
  worked |= hub_.dispatch();
  hub_.flush();
  return worked;
}

bool Engine::arm() {
  settle();
  hub_.flush();
  if (!hub_.ready.empty() || !local_->arm()) return false;
  received_while_arming_ = !verbs_->arm();
  return !received_while_arming_ && hub_.ready.empty();
}

bool Engine::confirm_flushed() {
  hub_.flush();
  for (Link& link : hub_.links) link.confirm_sends();
  return std::ranges::all_of(hub_.links, [](const Link& link) { return link.is_flushed(); });
}

void Engine::close_verbs() {
  for (auto at = hub_.links.begin(); at != hub_.links.end();) {
    Link& link = *at++;
    if (link.transport() != Transport::Verbs) continue;
    link.close(ECONNABORTED);
    delete &link;
  }
  settle();
  verbs_->close();
}

void Engine::retune(const Settings& settings) {
  // Retuning visits every stream.
  const bool rings_changed =
      hub_.settings.ring_min != settings.ring_min || hub_.settings.ring_max != settings.ring_max;
  hub_.settings.ring_min = settings.ring_min;
  hub_.settings.ring_max = settings.ring_max;
  hub_.settings.debug = settings.debug;
  hub_.settings.zero_copy_bytes_min = settings.zero_copy_bytes_min;
  if (rings_changed) hub_.retune();
}

Usage Engine::usage() {
  Usage usage{.held_bytes = chunks().held_bytes(), .free_bytes = chunks().free_bytes()};
  for (const Link& link : hub_.links) ++usage.links[index_of(link.transport())];
  verbs_->add_usage(usage);
  return usage;
}

}  // namespace sdp
