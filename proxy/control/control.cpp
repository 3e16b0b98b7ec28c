#include "proxy/control/control.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <list>
#include <thread>

#include "proxy/control/cache_commands.hpp"

namespace proxy::control {
namespace {

constexpr std::size_t kSessionsMax = 32;

void send_last_word(const LineSocket& client, const std::function<Json()>& work) {
  Json word;
  try {
    word = {{"done", work()}};
  } catch (const std::exception& error) {
    word = {{"error", error.what()}};
  }
  try {
    client.send(word);
  } catch (const std::runtime_error& error) {
    log::debug(error.what());  // The client has gone.
  }
  client.shut_down();
}

class Session : Pinned {
 public:
  Session(LineSocket client, exchange::Services& worker)
      : client_(std::move(client)), thread_([this, &worker] {
          send_last_word(client_, [&] {
            return run_command(client_.receive().value_or(Json::object()), worker, client_);
          });
          ended_ = true;
        }) {}
  ~Session() { client_.shut_down(); }
  [[nodiscard]] bool has_ended() const { return ended_; }

 private:
  LineSocket client_;
  std::atomic<bool> ended_{false};
  std::jthread thread_;
};

class Listener : Pinned {
 public:
  Listener(const Config& config, exchange::Services& worker)
      : socket_(LineSocket::listen(config)),
        thread_([this, &worker](const std::stop_token& stop) { serve(stop, worker); }) {}
  ~Listener() {
    thread_.request_stop();
    shutdown(socket_.get(), SHUT_RDWR);
  }

 private:
  void serve(const std::stop_token& stop, exchange::Services& worker) {
    std::list<Session> sessions;
    while (!stop.stop_requested()) {
      sdp::UniqueFd accepted(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC));
      sessions.remove_if([](const Session& session) { return session.has_ended(); });
      if (!accepted) {
        if (errno != EINVAL)
          std::this_thread::sleep_for(Milliseconds(100));  // Out of descriptors, most likely.
        continue;
      }
      LineSocket client(std::move(accepted));
      const char* refusal = client.peer_user() != 0 && client.peer_user() != geteuid()
                                ? "only the proxy's own user and root may command it"
                            : sessions.size() == kSessionsMax ? "the proxy is running 32 commands already"
                                                              : nullptr;
      if (refusal == nullptr) {
        sessions.emplace_back(std::move(client), worker);
      } else {
        send_last_word(client, [refusal]() -> Json { throw std::runtime_error(refusal); });
      }
    }
  }

  sdp::UniqueFd socket_;
  std::jthread thread_;
};

}  // namespace

std::shared_ptr<void> start(const Config& config, exchange::Services& worker) {
  return std::make_shared<Listener>(config, worker);
}

sdp::UniqueFd open_own(const Config& config) { return LineSocket::connect_own(config); }

}  // namespace proxy::control
