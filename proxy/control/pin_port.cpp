// The port of a command that is being pinned. By that alone its traffic is told from all other.
#include <netinet/tcp.h>
#include <poll.h>

#include <thread>

#include "proxy/control/pin_commands.hpp"
#include "sdp/base/socket_user.hpp"

namespace proxy::control {
namespace {

constexpr int kTickMs = 100;

// At the address that the rules would see from the same command without us.
sdp::UniqueFd open_port(const Config& config) {
  const ListenSpec& first = config.server.listen.front();
  const Address address =
      first.interface.empty() && !first.address.is_wildcard() ? first.address : Address::loopback_v4();
  sdp::UniqueFd port(socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const auto name = address.with_port(0).to_socket();
  const int on = 1;
  if (!port || setsockopt(port.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
      bind(port.get(), name.get(), name.length) != 0 || listen(port.get(), SOMAXCONN) != 0)
    disk::fail("open a port for the command");
  return port;
}

void accept_from(int port, uid_t user, const std::shared_ptr<pins::Recording>& recording,
                 const Hooks& hooks) {
  pollfd wanted{port, POLLIN, 0};
  if (poll(&wanted, 1, kTickMs) <= 0) return;
  sdp::SocketAddress name;
  sdp::UniqueFd socket(accept4(port, name.get(), &name.length, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!socket) return std::this_thread::sleep_for(Milliseconds(kTickMs));  // Out of descriptors, most likely.
  const Address peer = Address::from(name.get()).value_or(Address{});
  // The command may use sudo.
  if (const auto caller = sdp::user_of_tcp_peer(socket.get(), peer); caller == user || caller == 0U)
    hooks.on_recorded_client(std::move(socket), peer, recording);
}

}  // namespace

void record_command(const std::shared_ptr<pins::Recording>& recording, const Config& config,
                    LineSocket& client, const Hooks& hooks) {
  const sdp::UniqueFd port = open_port(config);
  client.send({{"proxy", Address::of_socket(port.get()).value_or(Address{}).text()}});
  TimePoint next_word;
  for (bool has_ended = false; !has_ended || recording->replies_under_way > 0;) {
    accept_from(port.get(), client.peer_user(), recording, hooks);
    if (!has_ended && client.has_input()) {
      const std::string failure =
          client.receive().value_or(Json::object()).value("failure", "the command has gone");
      if (!failure.empty()) recording->note_problem(failure);
      has_ended = true;
    }
    if (Clock::now() < next_word) continue;
    next_word = Clock::now() + Milliseconds(kTickMs);
    const pins::Recording::Progress progress = recording->progress();
    if (!progress.problem.empty()) throw std::runtime_error(progress.problem);
    client.send({{"replies", progress.replies}, {"bytes", recording->draft->bytes()}});
  }
}

}  // namespace proxy::control
