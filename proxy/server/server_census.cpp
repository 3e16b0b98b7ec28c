// The part of Server that tells an operator what it is doing.
#include <future>

#include "proxy/control/line_socket.hpp"
#include "proxy/server/server.hpp"
#include "proxy/server/worker.hpp"
#include "proxy/server/worker_exchange.hpp"

namespace proxy {

void Server::visit_connections(const std::function<void(Connection&)>& visit,
                               const std::function<void()>& between) {
  constexpr std::size_t kVisitsAtOnce = 1024;  // Few enough to delay no request.
  for (const auto& worker : workers_) {
    for (bool first = true, more = true; more; first = false) {
      run_on(worker->loop(), [&] {
        if (first) worker->unvisited.swap(worker->connections);
        for (std::size_t count = 0; count < kVisitsAtOnce && !worker->unvisited.empty(); ++count) {
          Connection& connection = *worker->unvisited.dequeue();
          worker->connections.push_back(connection);
          visit(connection);
        }
        more = !worker->unvisited.empty();
      });
      if (between) between();
    }
  }
}

admin::Census Server::take_census(admin::Census census, bool with_activity) {
  std::vector<ConnectionRow> rows;
  const auto visit = [&](Connection& connection) {
    if (connection.exchange != nullptr) connection.exchange->count_bytes();
    rows.push_back(row_of(connection, with_activity));
  };
  visit_connections(visit, [&] {
    census.add(rows);
    rows.clear();
  });
  return census;
}

std::vector<ConnectionRow> Server::connections(std::size_t limit, admin::Order order) {
  return take_census(admin::Census(limit, order), true).take_heaviest();
}

bool Server::end_connection(std::uint64_t id) {
  bool found = false;
  visit_connections([&found, id](Connection& connection) {
    if (connection.id != id) return;
    found = true;
    connection.exchange != nullptr ? connection.exchange->end_soon() : connection.close();
  });
  if (found) log::info(http::join("connection ", id, " was ended by an operator"));
  return found;
}

// On a thread of the control socket's. Only the main thread may walk the connections.
std::optional<control::Json> Server::run_command(const control::Json& request,
                                                 const control::LineSocket& client) {
  const auto on_main_thread = [this]<class Work>(Work work) {
    auto task = std::make_shared<std::packaged_task<std::invoke_result_t<Work>()>>(std::move(work));
    auto result = task->get_future();
    loop_.post([task] { (*task)(); });
    while (result.wait_for(Milliseconds(100)) != std::future_status::ready) {
      if (stopped_) throw std::runtime_error("the proxy is stopping");
    }
    return result.get();
  };
  if (request.at("command") == "end") {
    const std::uint64_t id = request.at("id");
    if (!on_main_thread([this, id] { return end_connection(id); }))
      throw std::runtime_error(http::join("there is no connection ", id));
    return control::Json::object();
  }
  if (request.at("command") == "draining") {
    const Draining news{request.at("connections"), Clock::now()};
    loop_.post([this, news, process = client.peer_process()] { predecessors_[process] = news; });
    return control::Json::object();
  }
  if (request.at("command") != "connections") return std::nullopt;
  const std::size_t limit = request.at("limit");
  const auto order = admin::parse_order(request.at("sort").get<std::string>()).value_or(admin::Order::Memory);
  for (const ConnectionRow& row : on_main_thread([this, limit, order] { return connections(limit, order); }))
    client.send(admin::to_json(row, true));
  return control::Json{{"open", shared_.admission.open()}};
}

void Server::flush_usage() {
  const auto flush = [](Worker& worker) { worker.upstream.tallies.flush(); };
  on_each_worker(flush);
  if (!config_->cluster.members.empty()) return;
  // After a second round, the book has the fetch of all that had been delivered by the first.
  const TimePoint first_round = Clock::now();
  on_each_worker(flush);
  usage::Savings& savings = shared_.book.savings;
  savings.saved += savings.settle(savings.take_due(first_round));
}

nlohmann::ordered_json Server::status() {
  constexpr std::size_t kListedMax = 20;
  control::Json down = control::Json::array();
  const cluster::RosterPtr roster = config_->cluster.members.empty() ? nullptr : shared_.membership.roster();
  for (std::size_t index = 0; roster && index < roster->members.size() && down.size() < kListedMax; ++index) {
    if (cluster::Member& member = *roster->members[index]; member.seems_down())
      down.push_back({{"member", member.address.text()}, {"cause", member.problem()}});
  }
  control::Json pins = control::Json::array();
  for (const pins::PinPtr& pin : shared_.pins.all()) {
    if (pins.size() == kListedMax) break;
    pins.push_back({{"bytes", pin->bytes},
                    {"expires", pin->manifest.expires_ms / 1000},
                    {"whole", pin->lacking().empty()}});
    if (shows_requests()) pins.back()["name"] = pin->manifest.name;
  }
  return {{"members_down", down}, {"pins", pins}};
}

std::string Server::metrics_text() {
  metrics::Scrape scrape;
  flush_usage();
  scrape.add_process();
  // First, since it brings the counts of bytes up to date.
  add_connections(take_census(admin::Census(config_->admin.connection_series_max), false), scrape);
  on_each_worker([&scrape](Worker& worker) { add_counters(worker, scrape); });
  scrape.add(metrics::kBuildInfo, {SDPROXY_VERSION}, 1);
  run_on(listening_loop_, [&] {
    for (const Transport transport : sdp::kTransports)
      scrape.add(metrics::kListening, {name_of(transport)}, ready() && listeners_->serves(transport));
  });
  scrape.add(metrics::kConnectionsMax, {}, config_->server.connections_max);
  scrape.add(metrics::kBudget, {}, shared_.budget.limit());
  scrape.add(metrics::kBudgetReserved, {}, shared_.budget.used());
  add_cache(shared_.cache, scrape);
  add_usage(shared_.book, scrape);
  if (shared_.pins.is_open()) add_pins(shared_.pins, scrape);
  std::erase_if(predecessors_,
                [](const auto& one) { return Clock::now() > one.second.heard_at + std::chrono::seconds(2); });
  scrape.add(metrics::kPredecessorConnections, {}, 0);
  for (const auto& [process, draining] : predecessors_)
    scrape.add(metrics::kPredecessorConnections, {}, draining.connections);
  if (!config_->cluster.members.empty()) add_cluster(shared_.membership, scrape);
  if (tls_files_.authority) scrape.add(metrics::kCaExpiry, {}, tls::expiry_of(*tls_files_.authority));
  for (const auto& parent : config_->upstream.parents)
    scrape.add(metrics::kParentUp, {parent->name}, !parent->has_failed);
  scrape.add(metrics::kLogDropped, {}, shared_.access_log.dropped_lines());
  scrape.add(metrics::kReloads, {"applied"}, reloads_applied_);
  scrape.add(metrics::kReloads, {"rejected"}, reloads_rejected_);
  return scrape.text();
}

}  // namespace proxy
