#include "proxy/control/control.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <list>
#include <thread>

#include "proxy/control/cache_commands.hpp"
#include "proxy/control/pin_commands.hpp"
#include "proxy/control/usage_command.hpp"
#include "proxy/pins/shelf.hpp"

namespace proxy::control {
namespace {

// For the operator, for all other users together, and for each of those.
constexpr std::size_t kSessionsMax = 32;
constexpr std::size_t kUsersSessionsMax = 64;
constexpr std::size_t kOneUsersSessionsMax = 4;
constexpr Duration kUsersPatience = std::chrono::seconds(30);
constexpr const char* kOnlyOperator = "only the proxy's own user and root may command it";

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
      : user(client.peer_user()),
        client_(std::make_shared<LineSocket>(std::move(client))),
        thread_([this, &worker, &hooks] {
          run(worker, hooks);
          ended_ = true;
        }) {}
  ~Session() {
    if (!ended_) client_->shut_down();
  }
  [[nodiscard]] bool has_ended() const { return ended_; }

  const uid_t user;

 private:
  void run(Services& worker, const Hooks& hooks) {
    try {
      if (!pins::is_operator(user)) client_->set_patience(kUsersPatience);
      const Json request = client_->receive().value_or(Json::object());
      if (request.value("command", "") == "pin")
        return send_last_word(*client_, {{"done", run_pin_command(request, worker, *client_, hooks)}});
      if (request.value("command", "") == "usage")
        return send_last_word(*client_, {{"done", tell_usage(request, worker, *client_)}});
      if (!pins::is_operator(user)) throw std::runtime_error(kOnlyOperator);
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
      : serves_users_(!config.access.own_user_only),
        socket_(LineSocket::listen(config)),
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
  [[nodiscard]] const char* refusal_of(uid_t user) const {
    const std::size_t operators = std::ranges::count_if(sessions_, pins::is_operator, &Session::user);
    if (pins::is_operator(user))
      return operators == kSessionsMax ? "the proxy is running 32 commands already" : nullptr;
    if (!serves_users_) return kOnlyOperator;
    const std::size_t own = std::ranges::count(sessions_, user, &Session::user);
    return own == kOneUsersSessionsMax || sessions_.size() - operators == kUsersSessionsMax
               ? "the proxy runs 4 commands of one user at a time, and 64 of all"
               : nullptr;
  }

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
      const char* refusal = refusal_of(client.peer_user());
      if (refusal == nullptr) {
        sessions_.emplace_back(std::move(client), worker, hooks_);
      } else {
        send_last_word(client, {{"error", refusal}});
      }
    }
  }

  bool serves_users_;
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
