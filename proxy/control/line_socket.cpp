#include "proxy/control/line_socket.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "proxy/http/text.hpp"
#include "sdp/local/rendezvous.hpp"

namespace proxy::control {
namespace {

std::string name_of(const Config& config) {
  const ListenSpec& first = config.server.listen.front();
  return http::join("sdproxy-control/", first.text());
}

[[noreturn]] void fail_socket(const std::string& what) {
  throw std::system_error(errno, std::generic_category(), what);
}

ucred peer_of(int socket) {
  ucred peer{};
  socklen_t length = sizeof peer;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &length) != 0)
    fail_socket("cannot tell the peer's user");
  return peer;
}

void await(int socket, short event, int patience_ms) {
  pollfd wanted{socket, event, 0};
  if (poll(&wanted, 1, patience_ms) == 0) throw std::runtime_error("the other process does not answer");
}

template <class Call>
sdp::UniqueFd open_named(const std::string& name, Call call, int flags = 0) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::size_t size = name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
  sdp::UniqueFd opened(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0));
  const auto length = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + size);
  return opened && call(opened.get(), reinterpret_cast<const sockaddr*>(&address), length) == 0
             ? std::move(opened)
             : sdp::UniqueFd();
}

}  // namespace

std::string to_line(const Json& message) {
  return message.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

sdp::UniqueFd LineSocket::listen(const Config& config) {
  sdp::UniqueFd bound = open_named(name_of(config), ::bind);
  if (!bound || ::listen(bound.get(), SOMAXCONN) != 0)
    fail_socket("cannot listen on the Unix socket @" + name_of(config));
  return bound;
}

LineSocket LineSocket::connect(const Config& config, bool for_anyone) {
  sdp::UniqueFd connected = open_named(name_of(config), ::connect);
  if (!connected) {
    fail_socket(
        http::join("no sdproxy is running on ", config.server.listen.front().text(),
                   " here; name its config with --config, or its address with --set server.listen=..."));
  }
  LineSocket socket(std::move(connected));
  if (!for_anyone && geteuid() != 0 && socket.peer_user() != geteuid())
    throw std::runtime_error(
        http::join("the proxy runs as user ", socket.peer_user(), "; run this as that user or as root"));
  return socket;
}

std::optional<LineSocket> LineSocket::find(const Config& config) {
  sdp::UniqueFd connected = open_named(name_of(config), ::connect, SOCK_NONBLOCK);
  return connected ? std::optional(LineSocket(std::move(connected))) : std::nullopt;
}

sdp::UniqueFd LineSocket::connect_own(const Config& config) {
  sdp::UniqueFd connected = open_named(name_of(config), ::connect, SOCK_NONBLOCK);
  // Another process may have taken the name before we started.
  const bool is_own = connected && peer_of(connected.get()).pid == getpid();
  return is_own ? std::move(connected) : sdp::UniqueFd();
}

sdp::UniqueFd LineSocket::connect_successor(const Config& config) {
  sdp::UniqueFd connected = open_named(name_of(config), ::connect, SOCK_NONBLOCK);
  if (!connected) return {};
  const ucred peer = peer_of(connected.get());
  return peer.uid == geteuid() && peer.pid != getpid() ? std::move(connected) : sdp::UniqueFd();
}

uid_t LineSocket::peer_user() const { return peer_of(socket_.get()).uid; }

pid_t LineSocket::peer_process() const { return peer_of(socket_.get()).pid; }

void LineSocket::set_patience(Duration patience) {
  patience_ms_ = static_cast<int>(patience / Milliseconds(1));
}

void LineSocket::send(const Json& message, int attached) const {
  const std::string line = to_line(message);
  for (Bytes rest = line; !rest.empty();) {
    await(socket_.get(), POLLOUT, patience_ms_);
    // A descriptor goes with the first byte alone, which is either sent or not.
    const ssize_t count = attached < 0
                              ? ::send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL | MSG_DONTWAIT)
                          : sdp::local::send_packet(socket_.get(), rest.substr(0, 1), attached) ? 1
                                                                                                : -1;
    if (count < 0 && errno != EAGAIN) fail_socket("the control socket broke");
    if (count > 0) attached = -1;
    rest.remove_prefix(std::max<ssize_t>(count, 0));
  }
}

sdp::UniqueFd LineSocket::take_attached() {
  if (attached_.empty())
    throw std::runtime_error("a descriptor did not arrive; raise the limit on open files (ulimit -n)");
  sdp::UniqueFd oldest = std::move(attached_.front());
  attached_.pop_front();
  return oldest;
}

bool LineSocket::has_input() const {
  pollfd wanted{socket_.get(), POLLIN, 0};
  return !unread_.empty() || poll(&wanted, 1, 0) > 0;
}

std::optional<Json> LineSocket::receive() {
  constexpr int kDepthMax = 8;
  constexpr std::size_t kAttachedMax = 64;
  std::size_t end = 0;
  while ((end = unread_.find('\n')) == std::string::npos) {
    if (unread_.size() > kLineBytesMax) throw std::runtime_error("a control message is larger than 4 MiB");
    std::array<char, 16384> buffer;
    await(socket_.get(), POLLIN, patience_ms_);
    sdp::UniqueFd attached;
    const ssize_t count = sdp::local::receive_packet(socket_.get(), buffer, &attached);
    if (attached_.size() > kAttachedMax) throw std::runtime_error("too many descriptors came");
    if (attached) attached_.push_back(std::move(attached));
    if (count == 0) return std::nullopt;
    if (count < 0 && errno != EAGAIN) fail_socket("the control socket broke");
    unread_.append(buffer.data(), std::max<ssize_t>(count, 0));
  }
  const std::string line = unread_.substr(0, end);
  unread_.erase(0, end + 1);
  return Json::parse(line, [](int depth, Json::parse_event_t, Json&) {
    if (depth > kDepthMax) throw std::runtime_error("a control message is nested too deeply");
    return true;
  });
}

void LineSocket::shut_down() const { shutdown(socket_.get(), SHUT_RDWR); }

}  // namespace proxy::control
