// The daemon's main thread: it starts the workers, answers signals and the admin port, and stops. A reload or
// a scrape can take it seconds, so SDP clients are let in by a thread of their own.
#pragma once

#include <thread>

#include "proxy/admin/admin.hpp"
#include "proxy/server/listeners.hpp"
#include "proxy/server/report.hpp"
#include "proxy/server/shared.hpp"
#include "proxy/server/signals.hpp"
#include "proxy/server/tls_files.hpp"

namespace proxy {

class Server final : public admin::Subject, Pinned {
 public:
  // Throws std::runtime_error if it cannot start.
  Server(ConfigSources sources, std::shared_ptr<const Config> config);
  ~Server();

  // Until drained.
  void run();

  [[nodiscard]] bool ready() const override { return listeners_ != nullptr; }
  std::string metrics_text() override;
  std::vector<ConnectionRow> connections(std::size_t limit) override;

 private:
  void keep_resident_memory_near_use();
  void apply(const std::shared_ptr<const Config>& config);
  void discover_members();
  void on_signal(int number);
  void reload();
  void reopen_access_log();
  void drain();
  void check_drained();
  admin::Census take_census(std::size_t rows_max);
  // Runs `visit` on each worker's thread in turn, and waits for it.
  void on_each_worker(const std::function<void(Worker&)>& visit);

  ConfigSources sources_;
  std::shared_ptr<const Config> config_;
  TlsFiles tls_files_;
  Shared shared_;
  Loop loop_;
  Loop listening_loop_;
  std::vector<std::unique_ptr<Worker>> workers_;
  std::vector<std::thread> threads_;
  std::unique_ptr<Listeners> listeners_;  // Once the threads run, used only on the listening loop.
  std::shared_ptr<void> control_;
  DeferredCall drain_check_{loop_, [this] { check_drained(); }};
  TimePoint drain_deadline_;
  std::uint64_t reloads_applied_ = 0;
  std::uint64_t reloads_rejected_ = 0;
};

}  // namespace proxy
