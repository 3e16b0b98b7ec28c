#include "proxy/server/worker.hpp"

#include <malloc.h>
#include <unistd.h>

#include "proxy/io/sdp_channel.hpp"
#include "proxy/io/tcp_channel.hpp"
#include "proxy/server/worker_exchange.hpp"
#include "proxy/upkeep/settling.hpp"
#include "proxy/upkeep/uplink_share.hpp"
#include "sdp/base/socket_user.hpp"

namespace proxy {
namespace {
constexpr std::size_t kLogBatchBytes = std::size_t{32} * 1024;
constexpr auto kLogDelay = Milliseconds(50);
constexpr std::size_t kExchangesAlwaysKept = 16;
constexpr auto kSparePeriod = std::chrono::seconds(1);
}  // namespace

sdp::Settings engine_settings(const Config& config) {
  sdp::Settings settings = config.sdp;  // NOLINT(cppcoreguidelines-slicing)
  settings.idle_links_max = cluster::kIdleLinksMax;
  settings.log = [](sdp::Severity severity, const std::string& text) {
    severity == sdp::Severity::Debug ? log::debug(text) : log::warning(text);
  };
  return settings;
}

Worker::Worker(Shared& common, const std::shared_ptr<const Config>& config, const TlsFiles& tls_files,
               unsigned index)
    : loop_(engine_settings(*config), common.budget, config->sdp.busy_poll, true),
      config_(config),
      shared(common),
      logins(loop_, common.passwords),
      upstream(loop_, jobs, config_, common.out_of_descriptors, common.handshaker),
      peers(upstream, common.membership),
      services{loop_,         jobs,           config_,          common.cache, common.hasher,
               common.grants, logins,         upstream,         peers,        common.succession,
               common.uplink, common.outages, common.redirects, common.pins,  common.workers},
      last_id_(index) {
  upstream.accounts = &common.accounts;
  upstream.tallies.book = &common.book;
  upstream.tallies.on_news = [this] { upkeep::settle_savings(services); };
  upstream.pay = std::bind_front(upkeep::pay_for_uplink, std::ref(services));
  reconfigure(config, tls_files);
}

Worker::~Worker() { close_all(); }

void Worker::close_all() {
  services.is_closing = true;
  services.mailbox.clear();
  while (const Job* job = services.chores.dequeue()) delete job;
  while (const Job* job = jobs.dequeue()) delete job;
  while (Connection* connection = connections.dequeue()) {
    if (connection->exchange != nullptr) connection->channel().abort();  // A cut reply must not look whole.
    connection->close();
  }
  upstream.pool.clear();
  upstream.member_pool.clear();
  upstream.tallies.flush();
  submit_log();
}

void Worker::reconfigure(const std::shared_ptr<const Config>& config, const TlsFiles& tls_files) {
  // Each request copies this pointer, so its count is the worker's own and no other core's.
  config_ = {std::make_shared<std::shared_ptr<const Config>>(config), config.get()};
  upstream.trust = tls_files.trust;
  services.authority = tls_files.authority;
  upstream.member_pool.clear();  // They may rest on a secret that has been withdrawn.
  loop_.coalescer().set_pause(config->server.coalesce);
  loop_.engine().retune(config->sdp);
}

void Worker::listen(sdp::UniqueFd socket) {
  listeners_.push_back(std::make_unique<TcpListener>(*this, std::move(socket)));
}

void Worker::count_refusal(Transport transport, Refusal reason) {
  ++counters.transports[index_of(transport)].refused[static_cast<std::size_t>(reason)];
  shared.admission.log_refusal(transport, reason, loop_.now());
}

void Worker::on_refused(Transport transport, sdp::Refusal reason) {
  count_refusal(transport, static_cast<Refusal>(reason));
}

bool Worker::has_room(Transport transport) {
  if (!shared.admission.is_full(*config_)) return true;
  count_refusal(transport, Refusal::ConnectionsMax);
  return false;
}

std::optional<Refusal> Worker::admit(Transport transport, const Address& peer) {
  const auto refusal = shared.admission.enter(*config_, peer, counts_by_client());
  refusal ? count_refusal(transport, *refusal) : void(++counters.transports[index_of(transport)].accepted);
  return refusal;
}

// Asking the kernel costs as much as a short connection does, so in a flood only some are known.
bool Worker::may_ask_for_user() {
  constexpr Duration kEach = Milliseconds(2);
  constexpr Duration kBurst = std::chrono::seconds(2);
  if (users_asked_until_ > loop_.now()) return false;
  users_asked_until_ = std::max(users_asked_until_, loop_.now() - kBurst) + kEach;
  return true;
}

void Worker::accept(sdp::UniqueFd socket, const Address& peer,
                    const std::shared_ptr<pins::Recording>& recording) {
  const bool asks_user =
      config_->access.own_user_only || recording || (access::is_on_this_host(peer) && may_ask_for_user());
  const std::optional<uid_t> user = asks_user ? sdp::user_of_tcp_peer(socket.get(), peer) : std::nullopt;
  auto channel = std::make_unique<TcpChannel>(loop_, std::move(socket));
  if (admit(Transport::Tcp, peer)) return channel->abort();
  auto* connection = new Connection(*this, std::move(channel), peer, Transport::Tcp, counts_by_client());
  connection->unix_user = user.value_or(Connection::kNoUser);
  connection->is_recorded = recording != nullptr;
  if (recording) recordings[connection] = recording;
}

void Worker::accept(sdp::StreamPtr stream) {
  const Address peer = stream->peer_address();
  const Transport transport = stream->link()->transport();
  if (has_successor_)
    stream->link()->retire();  // It may have been in its handshake when the others were told.
  if (admit(transport, peer)) return stream->refuse();
  const std::optional<uid_t> user = stream->link()->peer_user();
  auto* connection = new Connection(*this, std::make_unique<SdpChannel>(loop_, std::move(stream)), peer,
                                    transport, counts_by_client());
  connection->unix_user = user.value_or(Connection::kNoUser);
}

void Worker::drain(bool has_successor) {
  has_successor_ = has_successor;
  services.draining = true;
  for (const auto& listener : listeners_) listener->accept_backlog();
  listeners_.clear();
  has_successor ? loop_.engine().retire_links(*this) : loop_.engine().stop_accepting(*this);
  for (Connection& connection : connections) connection.drain();
}

WorkerExchange& Worker::take_exchange() {
  if (spare_exchanges_.empty()) spare_exchanges_.push_back(std::make_unique<WorkerExchange>(*this));
  WorkerExchange& exchange = *spare_exchanges_.back().release();
  spare_exchanges_.pop_back();
  spare_low_water_ = std::min(spare_low_water_, spare_exchanges_.size());
  jobs.push_back(exchange);
  return exchange;
}

void Worker::recycle(WorkerExchange& exchange) {
  exchange.job_hook.unlink();
  spare_exchanges_.emplace_back(&exchange);
  if (spare_exchanges_.size() > kExchangesAlwaysKept) memory_release_.run_by(loop_.now() + kSparePeriod);
}

// What a whole period did not need goes back to the system, so that a burst leaves no mark.
void Worker::release_spare_memory() {
  const std::size_t unused = std::min(
      spare_low_water_, spare_exchanges_.size() - std::min(spare_exchanges_.size(), kExchangesAlwaysKept));
  spare_exchanges_.erase(spare_exchanges_.begin(),
                         spare_exchanges_.begin() + static_cast<std::ptrdiff_t>(unused));
  spare_low_water_ = spare_exchanges_.size();
  if (unused > 0) upstream.spare_fetches.resize(std::min(upstream.spare_fetches.size(), spare_low_water_));
  if (spare_low_water_ > kExchangesAlwaysKept) return memory_release_.run_by(loop_.now() + kSparePeriod);
  if (!jobs.empty()) return;
  release_spare_frames();
  malloc_trim(0);
}

void Worker::record(const log::Record& record, Duration measured) {
  auto& totals = counters.transports[index_of(record.transport)];
  ++totals.by_status[record.status];
  totals.duration.observe(std::chrono::duration<double>(measured).count());
  if (!record.failure_kind.empty())
    ++counters.failures[{record.status, record.failure_kind, record.via_parent}];
  if (!record.rule.empty()) ++counters.denials[std::string(record.rule)];
  ++counters.cache_results[static_cast<std::size_t>(record.cache)];
  if (config_->log.access.empty()) return;
  log::append_line(log_lines_, record, config_->log);
  log_lines_.size() >= kLogBatchBytes ? submit_log() : log_submission_.run_by(loop_.now() + kLogDelay);
}

void Worker::submit_log() {
  if (!log_lines_.empty()) shared.access_log.submit(log_lines_);
  log_lines_.clear();
}

}  // namespace proxy
