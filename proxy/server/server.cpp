#include "proxy/server/server.hpp"

#include <malloc.h>
#include <sys/wait.h>

#include <boost/asio/signal_set.hpp>
#include <latch>

#include "proxy/cluster/discovery.hpp"
#include "proxy/control/line_socket.hpp"
#include "proxy/control/successor.hpp"
#include "proxy/http/text.hpp"
#include "proxy/server/supervisor.hpp"
#include "proxy/server/worker.hpp"
#include "proxy/store/disk_tier.hpp"
#include "sdp/verbs/entry.hpp"

namespace proxy {
namespace {

std::thread start_loop(Loop& loop, const char* name) {
  return std::thread([&loop, name] {
    pthread_setname_np(pthread_self(), name);
    loop.run();
  });
}

}  // namespace

Server::Server(ConfigSources sources, std::shared_ptr<const Config> config, StartOptions options)
    : sources_(std::move(sources)),
      options_(std::move(options)),
      shared_(config->server.workers),
      loop_(engine_settings(*config), shared_.budget),
      listening_loop_(engine_settings(*config), shared_.budget) {
  keep_resident_memory_near_use();
  apply(config);
  for (unsigned index = 0; index < config->server.workers; ++index)
    workers_.push_back(std::make_unique<Worker>(shared_, config, tls_files_, index));
  for (const auto& worker : workers_) shared_.workers.push_back(&worker->services);
  // What a running proxy must give up comes last, so that it is without it only for a moment.
  predecessor_ = std::make_unique<Predecessor>(*config, !options_.takeover);
  if (const auto& address = config->admin.listen) {
    if (auto inherited = predecessor_->inheritance.take("admin", *address); !inherited.empty())
      admin_socket_ = std::move(inherited.front());
  }
  predecessor_->ask(TakeoverStep::ReleaseDisk);
  shared_.cache.disks().open(shared_.cache, config->cache.disk_paths, config->cache.disk_bytes_max,
                             log::warning);
  open_beside_cache();
  if (predecessor_->process() != 0) sdp::verbs::refresh_devices();  // Slow the first time.
  predecessor_->ask(TakeoverStep::ReleaseVerbs);
  listeners_ = std::make_unique<Listeners>(listening_loop_, *config, workers_, predecessor_->inheritance);
  if (config->admin.listen && !admin_socket_) admin_socket_ = admin::listen(*config->admin.listen);
  shared_.membership.open_control = [config] { return control::open_own(*config); };
  shared_.succession.tell_successor = [this, config](Job& job, std::string keys) {
    return control::tell_successor(job, *config, shared_.succession, std::move(keys));
  };
}

Server::~Server() {
  stopped_ = true;
  control_.reset();
  admin_.reset();
  listening_loop_.stop();
  for (const auto& worker : workers_) worker->loop().stop();
  for (std::thread& thread : threads_) thread.join();
  listeners_.reset();
  shared_.passwords.stop();
  shared_.handshaker.stop();
  shared_.hasher.stop();
  shared_.pins.threads.stop();
  // All before any is destroyed, because ending a fetch signals the workers that wait for it.
  for (const auto& worker : workers_) worker->close_all();
  for (const auto& tier : shared_.cache.disks()) tier->disk.stop();
}

// The cache's limit is on bytes in use, and the allocator would keep much of what evictions free.
void Server::keep_resident_memory_near_use() {
  // Left alone, this threshold rises to 32 MiB, and large bodies then leave holes in each worker's heap.
  mallopt(M_MMAP_THRESHOLD, 128 * 1024);
  mallopt(M_TRIM_THRESHOLD, 1024 * 1024);
  shared_.cache.on_much_freed = [this] { loop_.post([] { malloc_trim(0); }); };
}

void Server::apply(const std::shared_ptr<const Config>& config) {
  // The steps that can fail come first.
  TlsFiles tls_files = TlsFiles::load(*config);
  shared_.access_log.open(config->log.access);
  tls_files_ = std::move(tls_files);
  log::set_level(config->log.level);
  for (const std::string& warning : tls_files_.warnings) log::warning(warning);
  for (const std::string& flaw : config->flaws) log::warning(flaw);
  shared_.budget.set_limit(config->sdp.memory_bytes_max);
  shared_.pins.configure(*config);
  shared_.cache.set_limit(config->cache.memory_limit());
  shared_.cache.disks().set_limit(config->cache.disk_bytes_max);
  // Held until the workers have let go, so that none of them has to free its lists.
  const auto old = std::exchange(config_, config);
  on_each_worker([this](Worker& worker) { worker.reconfigure(config_, tls_files_); });
}

void Server::open_beside_cache() {
  if (shared_.cache.disks().empty()) return;
  disk::Disk& disk = (*shared_.cache.disks().begin())->disk;
  shared_.book.open(disk.directory.path() / "usage.sqlite");
  shared_.pins.open(
      disk.directory.path() / "pins",
      {[&disk] { return disk.whole_limit(); }, [&disk](std::uint64_t bytes) { disk.set_aside(bytes); }});
}

void Server::discover_members() {
  on_each_worker([this](Worker& worker) {
    if (&worker == workers_.front().get()) cluster::discover(worker.upstream, shared_.membership);
    if (&worker == workers_.back().get()) worker.rounds.start();
  });
}

void Server::run() {
  boost::asio::signal_set signals(loop_.context(), SIGHUP, SIGTERM, SIGINT);
  signals.add(SIGUSR2);
  signals.add(SIGCHLD);
  const std::function<void()> await_signal = [&] {
    signals.async_wait([&](const boost::system::error_code& error, int number) {
      if (error) return;
      loop_.post([this, number] { on_signal(number); });
      await_signal();
    });
  };
  await_signal();
  if (admin_socket_) admin_ = admin::start(loop_.context(), admin_socket_.get(), *this);
  const auto admin = Address::of_socket(admin_socket_.get());
  const std::string listening = listeners_->describe();
  for (const auto& worker : workers_) threads_.push_back(start_loop(worker->loop(), "sdproxy-worker"));
  threads_.push_back(start_loop(listening_loop_, "sdproxy-listen"));
  discover_members();
  predecessor_->ask(TakeoverStep::Retire);
  if (predecessor_->process() != 0) log::info(http::join("took over from process ", predecessor_->process()));
  predecessor_.reset();
  shared_.membership.copies.begin(
      Clock::now());  // Until now, holders may have registered with the predecessor.
  start_control();
  notify_systemd("READY=1");
  log::info(http::join("sdproxy " SDPROXY_VERSION " is ready with ", workers_.size(),
                       workers_.size() == 1 ? " worker on " : " workers on ", listening, "; admin ",
                       admin ? admin->text() : "off"));
  hold_signals(false);
  loop_.run();
  hold_signals();
}

void Server::run_on(Loop& loop, const std::function<void()>& work) {
  const auto done = std::make_shared<std::latch>(1);
  loop.post([&work, done] {
    work();
    done->count_down();
  });
  done->wait();
}

void Server::on_each_worker(const std::function<void(Worker&)>& visit) {
  for (const auto& worker : workers_) run_on(worker->loop(), [&] { visit(*worker); });
}

void Server::start_control() {
  const auto on_successor = [this](const std::shared_ptr<control::LineSocket>& successor,
                                   bool only_if_draining) {
    loop_.post([this, successor, only_if_draining] {
      replaced_ || (only_if_draining && ready()) ? decline_successor(*successor)
                                                 : hand_over(*this, *successor);
    });
  };
  const auto on_recorded_client = [this](sdp::UniqueFd socket, const Address& peer,
                                         std::shared_ptr<pins::Recording> recording) {
    Worker& worker = *workers_[peer.port / 2 % workers_.size()];
    worker.loop().post([&worker, held = std::make_shared<sdp::UniqueFd>(std::move(socket)), peer,
                        recording = std::weak_ptr(recording)] {
      if (const auto running = recording.lock()) worker.accept(std::move(*held), peer, running);
    });
  };
  try {
    control_ =
        control::start(*config_, workers_.back()->services,
                       {on_successor, std::bind_front(&Server::run_command, this), on_recorded_client});
  } catch (const std::runtime_error& error) {
    log::warning(http::join("`sdproxy cache` and --takeover will not reach this proxy: ", error.what()));
  }
}

void Server::on_signal(int number) {
  if (number == SIGHUP) return reload();
  if (number == SIGUSR2) return start_successor();
  if (number != SIGCHLD) return std::exchange(stopping_, true) ? loop_.stop() : drain();
  for (int status = 0; waitpid(-1, &status, WNOHANG) > 0;)
    if (status != 0) log::warning("the successor that SIGUSR2 started has exited");
}

void Server::start_successor() const {
  try {
    ready() ? spawn_successor(options_.command)
            : log::warning("SIGUSR2 does nothing while this proxy is draining");
  } catch (const std::runtime_error& error) {
    log::error(error.what());
  }
}

void Server::reload() {
  if (ready())
    notify_systemd(http::join("RELOADING=1\nMONOTONIC_USEC=",
                              Clock::now().time_since_epoch() / std::chrono::microseconds(1)));
  if (listeners_) run_on(listening_loop_, [this] { listeners_->watch_devices(); });
  try {
    std::vector<std::string> ignored;
    apply(load_config(sources_, config_.get(), &ignored));
    discover_members();
    for (const std::string& key : ignored)
      log::warning(key + " has changed, but takes effect only at a restart");
    log::info("reloaded the config");
    ++reloads_applied_;
  } catch (const std::runtime_error& error) {
    log::error(http::join("the old config stays in force: ", error.what()));
    reopen_access_log();
    ++reloads_rejected_;
  }
  if (ready()) notify_systemd("READY=1");
}

// Log rotation sends SIGHUP too, and must not depend on the config file.
void Server::reopen_access_log() {
  try {
    shared_.access_log.open(config_->log.access);
  } catch (const std::runtime_error& error) {
    log::error(error.what());
  }
}

}  // namespace proxy
