#include "proxy/control/control.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <list>
#include <thread>

#include "proxy/control/cache_commands.hpp"

namespace proxy::control {
namespace {

constexpr std::size_t kSessionsMax = 32;

void send_last_word(const LineSocket& client, const Json& word) {
  try {
    client.send(word);
  } catch (const std::runtime_error& error) {
    log::debug(error.what());  // The client has gone.
  }
  client.shut_down();
}

class Session : Pinned {
 public:
  Session(LineSocket client, Services& worker, const Hooks& hooks)
      : client_(std::make_shared<LineSocket>(std::move(client))), thread_([this, &worker, &hooks] {
          run(worker, hooks);
          ended_ = true;
        }) {}
  ~Session() {
    if (!ended_) client_->shut_down();
  }
  [[nodiscard]] bool has_ended() const { return ended_; }

 private:
  void run(Services& worker, const Hooks& hooks) {
    try {
      const Json request = client_->receive().value_or(Json::object());
      if (request.contains("takeover"))
        return hooks.on_successor(client_, request.at("takeover") == "if draining");
      const std::optional<Json> word = hooks.on_command(request, *client_);
      send_last_word(*client_, {{"done", word ? *word : run_command(request, worker, *client_)}});
    } catch (const std::exception& error) {
      send_last_word(*client_, {{"error", error.what()}});
    }
  }

  std::shared_ptr<LineSocket> client_;
  std::atomic<bool> ended_{false};
  std::jthread thread_;
};

class Listener final : public Service {
 public:
  Listener(const Config& config, Services& worker, Hooks hooks)
      : socket_(LineSocket::listen(config)),
        hooks_(std::move(hooks)),
        thread_([this, &worker](const std::stop_token& stop) { serve(stop, worker); }) {}
  ~Listener() override { stop_listening(); }

  void stop_listening() override {
    if (!socket_) return;
    thread_.request_stop();
    shutdown(socket_.get(), SHUT_RDWR);
    thread_.join();
    socket_.reset();
  }

 private:
  void serve(const std::stop_token& stop, Services& worker) {
    while (!stop.stop_requested()) {
      sdp::UniqueFd accepted(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC));
      sessions_.remove_if([](const Session& session) { return session.has_ended(); });
      if (!accepted) {
        if (errno != EINVAL)
          std::this_thread::sleep_for(Milliseconds(100));  // Out of descriptors, most likely.
        continue;
      }
      LineSocket client(std::move(accepted));
      const char* refusal = client.peer_user() != 0 && client.peer_user() != geteuid()
                                ? "only the proxy's own user and root may command it"
                            : sessions_.size() == kSessionsMax ? "the proxy is running 32 commands already"
                                                               : nullptr;
      if (refusal == nullptr) {
        sessions_.emplace_back(std::move(client), worker, hooks_);
      } else {
        send_last_word(client, {{"error", refusal}});
      }
    }
  }

  sdp::UniqueFd socket_;
  Hooks hooks_;
  std::list<Session> sessions_;
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Service> start(const Config& config, Services& worker, Hooks hooks) {
  return std::make_unique<Listener>(config, worker, std::move(hooks));
}

sdp::UniqueFd open_own(const Config& config) { return LineSocket::connect_own(config); }

}  // namespace proxy::control
