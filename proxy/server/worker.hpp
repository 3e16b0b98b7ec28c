// One core's share of the proxy: its loop, connections, origin pool and counters. A connection stays on
// its worker. Other threads reach one only through loop().post().
#pragma once

#include "proxy/context/context.hpp"
#include "proxy/server/connection.hpp"
#include "proxy/server/counters.hpp"
#include "proxy/server/shared.hpp"
#include "proxy/server/tcp_listener.hpp"
#include "proxy/server/tls_files.hpp"
#include "proxy/upkeep/rounds.hpp"

namespace proxy {

namespace pins {
class Recording;
}

// The settings for an engine of the proxy's, with our log behind them.
sdp::Settings engine_settings(const Config& config);

// How long a replaced proxy keeps an idle connection or link, on which a request may be on its way.
inline constexpr auto kTimeToMoveOver = std::chrono::seconds(3);

class Worker final : public sdp::Acceptor, Pinned {
  Loop loop_;  // First, so that it outlives all who wait on it.
  std::shared_ptr<const Config> config_;

 public:
  Worker(Shared& common, const std::shared_ptr<const Config>& config, const TlsFiles& tls_files,
         unsigned index);
  ~Worker();

  Loop& loop() { return loop_; }
  [[nodiscard]] const Config& config() const { return *config_; }
  void reconfigure(const std::shared_ptr<const Config>& config, const TlsFiles& tls_files);

  void listen(sdp::UniqueFd socket);
  void accept(sdp::UniqueFd socket, const Address& peer,
              const std::shared_ptr<pins::Recording>& recording = nullptr);
  void accept(sdp::StreamPtr stream) override;
  void count_refusal(Transport transport, Refusal reason);
  // With a successor, nobody is refused: clients are given time to move over.
  void drain(bool has_successor);
  [[nodiscard]] bool has_successor() const { return has_successor_; }
  [[nodiscard]] bool draining() const { return services.draining; }
  // Ends every job and connection, which may still signal other workers.
  void close_all();

  std::uint64_t next_connection_id() { return last_id_ += config_->server.workers; }
  WorkerExchange& take_exchange();
  void recycle(WorkerExchange& exchange);
  void record(const log::Record& record, Duration measured);

  Shared& shared;
  Counters counters;
  JobList jobs;
  access::Logins logins;
  upstream::Services upstream;
  cluster::Peers peers;
  Services services;
  upkeep::Rounds rounds{services};  // Only one worker's are started.
  std::map<const Connection*, std::weak_ptr<pins::Recording>> recordings;
  sdp::List<Connection, &Connection::worker_hook> connections;
  // During a census, those that it has yet to come to. No reload or drain can begin meanwhile.
  decltype(connections) unvisited;

 private:
  bool has_room(Transport transport) override;
  void on_refused(Transport transport, sdp::Refusal reason) override;
  std::optional<Refusal> admit(Transport transport, const Address& peer);
  [[nodiscard]] bool counts_by_client() const { return config_->server.connections_per_client_max != 0; }
  bool may_ask_for_user();
  void submit_log();
  void release_spare_memory();

  std::vector<std::unique_ptr<TcpListener>> listeners_;
  std::vector<std::unique_ptr<WorkerExchange>> spare_exchanges_;
  std::size_t spare_low_water_ = 0;
  std::string log_lines_;
  DeferredCall log_submission_{loop_, [this] { submit_log(); }};
  DeferredCall memory_release_{loop_, [this] { release_spare_memory(); }};
  std::uint64_t last_id_;
  TimePoint users_asked_until_;
  bool has_successor_ = false;
};

}  // namespace proxy
