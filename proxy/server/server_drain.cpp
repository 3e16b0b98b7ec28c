// The part of Server that winds down, for a signal or for a successor.
#include "proxy/control/line_socket.hpp"
#include "proxy/http/text.hpp"
#include "proxy/server/server.hpp"
#include "proxy/server/supervisor.hpp"
#include "proxy/server/worker.hpp"
#include "proxy/store/disk_tier.hpp"

namespace proxy {

void Server::stop_listening() {
  run_on(listening_loop_, [this] { listeners_.reset(); });
  on_each_worker([this](Worker& worker) { worker.drain(replaced_ && !stopping_); });
}

void Server::drain() {
  if (!replaced_) notify_systemd("STOPPING=1");
  stop_listening();
  log::info(http::join("draining ", shared_.admission.open(), " connections; a second signal stops at once"));
  drain_deadline_ = std::min(drain_deadline_, loop_.now() + config_->server.drain_timeout);
  keep_links_until_ = {};
  check_drained();
}

// It has the admin port now, and counts our connections there.
void Server::report_to_successor() {
  next_report_ = loop_.now() + Milliseconds(500);
  sdp::UniqueFd socket = control::LineSocket::connect_successor(*config_);
  try {
    if (socket)
      control::LineSocket(std::move(socket))
          .send({{"command", "draining"}, {"connections", shared_.admission.open()}});
  } catch (const std::runtime_error& error) {
    log::debug(error.what());
  }
}

void Server::check_drained() {
  if (replaced_ && loop_.now() >= next_report_) report_to_successor();
  bool done = shared_.admission.open() == 0;
  if (done) {
    on_each_worker([&done, keeps_links = loop_.now() < keep_links_until_](Worker& worker) {
      sdp::Engine& engine = worker.loop().engine();
      done &= engine.confirm_flushed() && !(keeps_links && engine.has_links());
    });
  }
  if (!done && loop_.now() < drain_deadline_) return drain_check_.run_by(loop_.now() + Milliseconds(25));
  if (!done) {
    log::warning(http::join(stopping_ ? "server.drain_timeout_ms" : "server.takeover_timeout_ms",
                            " has passed; resetting ", shared_.admission.open(), " connections"));
  }
  loop_.stop();
}

Bequest Server::bequest() {
  Bequest sockets;
  if (const auto& address = config_->admin.listen; address && address->port != 0)
    sockets.emplace(socket_name("admin", *address), admin_socket_.get());
  if (listeners_) run_on(listening_loop_, [&] { listeners_->add_to(sockets); });
  return sockets;
}

void Server::release_disk() {
  shared_.succession.has_begun = true;
  shared_.pins.set_released(true);
  flush_usage();
  shared_.book.save();
  shared_.book.is_released = true;
  shared_.book.savings.take_due(kNever);  // The successor will settle that.
  for (const auto& tier : shared_.cache.disks()) tier->disk.release();
}

void Server::release_verbs() {
  if (listeners_) run_on(listening_loop_, [this] { listeners_->pause_verbs(); });
}

void Server::reclaim() {
  shared_.succession.has_begun = false;
  shared_.pins.set_released(false);
  shared_.book.is_released = false;
  for (const auto& tier : shared_.cache.disks()) tier->disk.reclaim();
  if (listeners_) run_on(listening_loop_, [this] { listeners_->resume_verbs(); });
}

void Server::retire(pid_t successor) {
  replaced_ = true;
  // Before the successor says that it is ready, since systemd heeds only the main process.
  if (!stopping_) notify_systemd(http::join("MAINPID=", successor));
  admin_.reset();
  admin_socket_.reset();
  control_->stop_listening();
  log::info(http::join("replaced by process ", successor, "; finishing ", shared_.admission.open(),
                       " connections"));
  if (stopping_) return;
  stop_listening();
  drain_deadline_ = Clock::now() + config_->server.takeover_timeout;
  keep_links_until_ = Clock::now() + kTimeToMoveOver;
  check_drained();
}

}  // namespace proxy
