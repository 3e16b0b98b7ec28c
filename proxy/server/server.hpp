// The daemon's main thread: it starts the workers, answers signals and the admin port, and stops. A reload or
// a scrape can take it seconds, so SDP clients are let in by a thread of their own.
#pragma once

#include <thread>

#include "proxy/admin/admin.hpp"
#include "proxy/control/control.hpp"
#include "proxy/server/listeners.hpp"
#include "proxy/server/report.hpp"
#include "proxy/server/shared.hpp"
#include "proxy/server/signals.hpp"
#include "proxy/server/takeover.hpp"
#include "proxy/server/tls_files.hpp"

namespace proxy {

struct StartOptions {
  bool takeover = false;             // Without it, only a proxy that is draining is taken over from.
  std::vector<std::string> command;  // Our own, for SIGUSR2.
};

class Server final : public admin::Subject, Incumbent, Pinned {
 public:
  // Throws std::runtime_error if it cannot start.
  Server(ConfigSources sources, std::shared_ptr<const Config> config, StartOptions options = {});
  ~Server();

  // Until drained.
  void run();

  [[nodiscard]] bool ready() const override { return listeners_ != nullptr; }
  std::string metrics_text() override;
  nlohmann::ordered_json status() override;
  std::vector<ConnectionRow> connections(std::size_t limit, admin::Order order) override;
  [[nodiscard]] bool shows_requests() const override { return config_->admin.show_requests; }

 private:
  void keep_resident_memory_near_use();
  void apply(const std::shared_ptr<const Config>& config);
  void open_beside_cache();
  void discover_members();
  void on_signal(int number);
  void reload();
  void reopen_access_log();
  void start_control();
  void start_successor() const;
  void drain();
  void stop_listening();

  Bequest bequest() override;
  void release_disk() override;
  void release_verbs() override;
  void retire(pid_t successor) override;
  void reclaim() override;

  void check_drained();
  void report_to_successor();
  void flush_usage();
  // `visit` runs on each connection's own thread, and `between` on this one after each batch.
  void visit_connections(const std::function<void(Connection&)>& visit,
                         const std::function<void()>& between = {});
  admin::Census take_census(admin::Census census, bool with_activity);
  bool end_connection(std::uint64_t id);
  std::optional<nlohmann::ordered_json> run_command(const nlohmann::ordered_json& request,
                                                    const control::LineSocket& client);

  // Returns once it has run.
  static void run_on(Loop& loop, const std::function<void()>& work);
  // Runs `visit` on each worker's thread in turn, and waits for it.
  void on_each_worker(const std::function<void(Worker&)>& visit);

  ConfigSources sources_;
  StartOptions options_;
  std::shared_ptr<const Config> config_;
  TlsFiles tls_files_;
  Shared shared_;
  Loop loop_;
  Loop listening_loop_;
  std::vector<std::unique_ptr<Worker>> workers_;
  std::vector<std::thread> threads_;
  std::unique_ptr<Listeners> listeners_;      // Once the threads run, used only on the listening loop.
  std::unique_ptr<Predecessor> predecessor_;  // Until we are ready.
  sdp::UniqueFd admin_socket_;
  std::shared_ptr<void> admin_;
  std::unique_ptr<control::Service> control_;
  DeferredCall drain_check_{loop_, [this] { check_drained(); }};
  TimePoint drain_deadline_ = kNever;
  TimePoint keep_links_until_;
  TimePoint next_report_;
  struct Draining {
    std::uint64_t connections = 0;
    TimePoint heard_at;
  };
  std::map<pid_t, Draining> predecessors_;
  std::atomic<bool> stopped_{false};
  bool replaced_ = false;
  bool stopping_ = false;  // By a signal.
  std::uint64_t reloads_applied_ = 0;
  std::uint64_t reloads_rejected_ = 0;
};

}  // namespace proxy
