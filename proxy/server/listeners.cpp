#include "proxy/server/listeners.hpp"

#include <cstring>

#include "proxy/http/text.hpp"
#include "proxy/server/worker.hpp"
#include "sdp/local/rendezvous.hpp"
#include "sdp/verbs/entry.hpp"

namespace proxy {
namespace {

constexpr auto kDeviceWatchPeriod = std::chrono::seconds(2);

std::runtime_error cannot_listen(const Address& address, Transport transport) {
  const char* cause = std::strerror(errno);
  if (transport == Transport::Verbs && errno != EADDRINUSE && errno != EACCES) {
    cause = address.is_loopback() ? "RDMA has no loopback; sdproxy doctor lists the addresses that it has"
                                  : "no RDMA device has this address; run sdproxy doctor";
  }
  return std::runtime_error(
      http::join("cannot listen on ", address.text(), " (", name_of(transport), "): ", cause));
}

}  // namespace

Listeners::Listeners(Loop& loop, const Config& config, std::span<const std::unique_ptr<Worker>> workers,
                     Inheritance& inheritance)
    : loop_(loop),
      workers_(workers),
      named_(config.server.transports),
      options_{.iwarp_port = config.sdp.iwarp_port, .type_of_service = config.sdp.type_of_service} {
  if (wanted(Transport::Verbs)) devices_ = sdp::verbs::refresh_devices();
  for (const ListenSpec& spec : config.server.listen) {
    for (const Address& address : spec.addresses()) open(endpoints_.emplace_back(address), inheritance);
  }
  if (!wanted(Transport::Verbs)) return;
  if (named_ && !serves(Transport::Verbs)) throw cannot_listen(endpoints_.front().address, Transport::Verbs);
  if (!serves(Transport::Verbs))
    log::info("no RDMA device to listen on, so verbs is off; sdproxy doctor says why");
  had_devices_ = devices_ > 0;
  if (had_devices_) device_watch_.run_by(loop_.now() + kDeviceWatchPeriod);
}

void Listeners::open_tcp(Endpoint& endpoint, Inheritance& inheritance) {
  auto sockets = listen_tcp(endpoint.address, workers_.size(), inheritance.take("tcp", endpoint.address));
  if (sockets.empty()) throw cannot_listen(endpoint.address, Transport::Tcp);
  for (std::size_t index = 0; wanted(Transport::Tcp) && index < sockets.size(); ++index) {
    endpoint.tcp.push_back(sockets[index].get());
    workers_[index % workers_.size()]->listen(std::move(sockets[index]));
  }
}

void Listeners::open(Endpoint& endpoint, Inheritance& inheritance) {
  // TCP also picks the port, if any will do.
  if (wanted(Transport::Tcp) || endpoint.address.port == 0) open_tcp(endpoint, inheritance);
  for (const Transport transport : {Transport::Verbs, Transport::Local}) {
    if (!wanted(transport) ||
        open_sdp(endpoint, transport, inheritance.take(name_of(transport), endpoint.address)))
      continue;
    if (transport == Transport::Verbs && endpoint.address.is_loopback()) continue;  // Another address may do.
    if (named_) throw cannot_listen(endpoint.address, transport);
    if (errno == EADDRINUSE || transport == Transport::Local)
      log::warning(cannot_listen(endpoint.address, transport).what());
  }
}

bool Listeners::open_sdp(Endpoint& endpoint, Transport transport, std::vector<sdp::UniqueFd> inherited) {
  auto& listener = endpoint.sdp[index_of(transport)];
  listener.reset();
  options_.address = endpoint.address;
  errno = ENODEV;
  if (!inherited.empty()) {
    listener = sdp::local::adopt(std::move(inherited.front()), options_);
  } else if (transport != Transport::Verbs || devices_ > 0) {
    listener = sdp::listen(transport, options_);
  }
  if (!listener) return false;
  listener->start(loop_.poller(), [this](std::unique_ptr<sdp::LinkRequest> request) {
    Worker& worker = *workers_[request->seed % workers_.size()];
    worker.loop().post([&worker, held = std::make_shared<decltype(request)>(std::move(request))] {
      if (!worker.draining()) worker.loop().engine().accept(std::move(*held), worker);
    });
  });
  return true;
}

void Listeners::watch_devices() {
  if (!wanted(Transport::Verbs) || verbs_paused_) return;
  devices_ = sdp::verbs::refresh_devices();
  had_devices_ |= devices_ > 0;
  for (Endpoint& endpoint : endpoints_) {
    const auto& listener = endpoint.sdp[index_of(Transport::Verbs)];
    if ((!listener || !listener->healthy()) && open_sdp(endpoint, Transport::Verbs)) {
      log::info("listening on " + endpoint.address.text() + " (verbs)");
    }
  }
  if (had_devices_) device_watch_.run_by(loop_.now() + kDeviceWatchPeriod);
}

void Listeners::add_to(Bequest& bequest) const {
  for (const Endpoint& endpoint : endpoints_) {
    for (const int socket : endpoint.tcp) bequest.emplace(socket_name("tcp", endpoint.address), socket);
    if (const auto& local = endpoint.sdp[index_of(Transport::Local)])
      bequest.emplace(socket_name("local", endpoint.address), local->shareable_socket());
  }
}

void Listeners::pause_verbs() {
  verbs_paused_ = true;
  for (Endpoint& endpoint : endpoints_) endpoint.sdp[index_of(Transport::Verbs)].reset();
}

void Listeners::resume_verbs() {
  if (std::exchange(verbs_paused_, false)) watch_devices();
}

bool Listeners::serves(Transport transport) const {
  if (transport == Transport::Tcp) return wanted(transport);
  if (transport == Transport::Verbs && devices_ == 0) return false;
  return std::ranges::any_of(endpoints_, [transport](const Endpoint& endpoint) {
    return endpoint.sdp[index_of(transport)] && endpoint.sdp[index_of(transport)]->healthy();
  });
}

std::string Listeners::describe() const {
  std::string text;
  for (const Endpoint& endpoint : endpoints_) {
    http::append(text, text.empty() ? "" : ", ", endpoint.address.text());
    const char* separator = " (";
    for (const Transport transport : sdp::kTransports) {
      const bool on =
          transport == Transport::Tcp ? wanted(transport) : endpoint.sdp[index_of(transport)] != nullptr;
      if (on) http::append(text, std::exchange(separator, ", "), name_of(transport));
    }
    text += ')';
  }
  return text;
}

}  // namespace proxy
