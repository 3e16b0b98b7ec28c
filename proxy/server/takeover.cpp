#include "proxy/server/takeover.hpp"

#include <unistd.h>

#include "proxy/control/line_socket.hpp"
#include "proxy/http/text.hpp"
#include "proxy/log/log.hpp"

namespace proxy {
namespace {

using control::Json;
using control::LineSocket;

constexpr std::array<Bytes, 3> kStepNames{"release disk", "release verbs", "retire"};
constexpr auto kStepPatience = std::chrono::seconds(20);
// An ordinary start asks only in case, and must not hang on a proxy that is frozen.
constexpr auto kStartPatience = std::chrono::seconds(2);

void throw_if_error(const Json& reply) {
  if (reply.contains("error")) throw std::runtime_error(reply.at("error").get<std::string>());
}

void send_if_still_there(const LineSocket& successor, const Json& word) {
  try {
    successor.send(word);
  } catch (const std::runtime_error& error) {
    log::debug(error.what());
  }
  successor.shut_down();
}

}  // namespace

Predecessor::Predecessor(const Config& config, bool only_if_draining) {
  if (config.server.listen.front().address.port == 0) {
    if (only_if_draining) return;
    throw ConfigError(
        "--takeover finds the running proxy by the first of server.listen, so its port cannot be 0");
  }
  auto found = LineSocket::find(config);
  if (!found) return;
  socket_ = std::make_unique<LineSocket>(std::move(*found));
  try {
    introduce(only_if_draining);
  } catch (const std::runtime_error& error) {
    if (!only_if_draining) throw std::runtime_error(http::join("cannot take over: ", error.what()));
    socket_.reset();
    inheritance = {};
  }
}

Predecessor::~Predecessor() = default;

void Predecessor::introduce(bool only_if_draining) {
  // Anyone can listen under that name. And files that another user made would be of no use to this one.
  if (socket_->peer_user() != geteuid())
    throw std::runtime_error(
        http::join("the proxy runs as user ", socket_->peer_user(), "; run this as that user"));
  socket_->set_patience(only_if_draining ? kStartPatience : kStepPatience);
  socket_->send({{"takeover", only_if_draining ? "if draining" : "now"}});
  while (const auto reply = socket_->receive()) {
    throw_if_error(*reply);
    if (reply->contains("done")) {
      process_ = socket_->peer_process();
      return socket_->set_patience(kStepPatience);
    }
    if (reply->contains("socket")) inheritance.add(reply->at("socket"), socket_->take_attached());
  }
  socket_.reset();  // It has just exited.
}

void Predecessor::ask(TakeoverStep step) {
  if (!socket_) return;
  try {
    socket_->send({{"step", kStepNames.at(static_cast<std::size_t>(step))}});
  } catch (const std::system_error& error) {
    log::debug(error.what());  // What it said last tells whether it has given up on us, or exited.
  }
  try {
    const auto reply = socket_->receive();
    reply ? throw_if_error(*reply) : socket_.reset();
  } catch (const std::system_error&) {
    socket_.reset();
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(http::join("cannot take over: ", error.what()));
  }
}

void hand_over(Incumbent& incumbent, LineSocket& successor) {
  const Json done{{"done", true}};
  try {
    successor.set_patience(kStepPatience);
    for (const auto& [name, socket] : incumbent.bequest()) successor.send({{"socket", name}}, socket);
    for (;;) {
      successor.send(done);
      const auto request = successor.receive();
      if (!request) throw std::runtime_error("it has exited");
      const std::string name = request->value("step", "");
      const auto* known = std::ranges::find(kStepNames, name);
      if (known == kStepNames.end())
        throw std::runtime_error("the running proxy does not know the step " + http::excerpt(name));
      const auto step = static_cast<TakeoverStep>(known - kStepNames.begin());
      if (step == TakeoverStep::Retire) break;
      step == TakeoverStep::ReleaseDisk ? incumbent.release_disk() : incumbent.release_verbs();
    }
  } catch (const std::exception& error) {
    send_if_still_there(successor, {{"error", error.what()}});
    incumbent.reclaim();
    return log::warning(http::join("a successor failed, so this proxy goes on serving: ", error.what()));
  }
  incumbent.retire(successor.peer_process());
  send_if_still_there(successor, done);
}

void decline_successor(const LineSocket& successor) {
  send_if_still_there(successor, {{"error", "the running proxy is to stay"}});
}

}  // namespace proxy
