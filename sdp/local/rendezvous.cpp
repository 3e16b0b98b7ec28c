#include "sdp/local/rendezvous.hpp"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>

#include "sdp/base/spare_descriptor.hpp"
#include "sdp/local/fabric.hpp"
#include "sdp/local/trust.hpp"

namespace sdp::local {
namespace {

struct Name {
  explicit Name(const ListenOptions& options) {
    const Address& at = options.address;
    const std::string text = "sdp/" + (options.dual_stack ? "*:" + std::to_string(at.port) : at.text());
    length += 1 + text.copy(&address.sun_path[1], sizeof address.sun_path - 1);
  }
  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address); }

  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  socklen_t length = offsetof(sockaddr_un, sun_path);
};

UniqueFd new_socket() { return UniqueFd(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)); }

class Request final : public LinkRequest {
 public:
  Request(UniqueFd socket, ListenOptions options)
      : socket_(std::move(socket)), options_(std::move(options)) {}

  void accept(Fabric& fabric, Acceptor& acceptor) override {
    static_cast<LocalFabric&>(fabric).accept(std::move(socket_), options_, acceptor);
  }

 private:
  UniqueFd socket_;
  ListenOptions options_;
};

class LocalListener final : public Listener, Poller::Handler {
 public:
  LocalListener(UniqueFd socket, ListenOptions options)
      : socket_(std::move(socket)), options_(std::move(options)) {
    keep_across_fork(socket_.get());
  }
  ~LocalListener() override { stop(); }

  void start(Poller& poller, Listener::Handler handler) override {
    poller_ = &poller;
    handler_ = std::move(handler);
    poller.add(socket_.get(), EPOLLIN, *this);
  }

  void stop() override {
    if (poller_ != nullptr) std::exchange(poller_, nullptr)->remove(socket_.get(), *this);
  }

  [[nodiscard]] int shareable_socket() const override { return socket_.get(); }

 private:
  // One request to a turn, so that processes which share this listener share its clients too.
  void on_events(std::uint32_t /*events*/) override {
    UniqueFd client(accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!client && errno != EMFILE && errno != ENFILE) return;
    // A request without a socket reports that we are out of descriptors.
    if (!client && !spare_.hang_up_on_next(socket_.get())) return;
    auto request = std::make_unique<Request>(std::move(client), options_);
    request->seed = accepted_++;
    handler_(std::move(request));
  }

  UniqueFd socket_;
  SpareDescriptor spare_;
  ListenOptions options_;
  std::uint32_t accepted_ = 0;
};

struct alignas(cmsghdr) Control {
  std::array<char, CMSG_SPACE(sizeof(int))> bytes{};
};

}  // namespace

std::unique_ptr<Listener> listen(const ListenOptions& options) {
  UniqueFd socket = new_socket();
  const Name name(options);
  if (!socket || bind(socket.get(), name.get(), name.length) != 0 || ::listen(socket.get(), SOMAXCONN) != 0) {
    return nullptr;
  }
  return adopt(std::move(socket), options);
}

std::unique_ptr<Listener> adopt(UniqueFd socket, const ListenOptions& options) {
  return std::make_unique<LocalListener>(std::move(socket), options);
}

UniqueFd connect_to_listener(const Address& destination) {
  if (!is_own_address(destination)) {
    errno = ENETUNREACH;
    return {};
  }
  const Address wildcard =
      destination.is_v4() ? Address::any_v4(destination.port) : Address{.port = destination.port};
  UniqueFd socket = new_socket();
  if (!socket) return socket;
  for (const ListenOptions& candidate : {ListenOptions{destination}, {wildcard}, {wildcard, true}}) {
    const Name name(candidate);
    if (connect(socket.get(), name.get(), name.length) != 0) {
      if (errno == ECONNREFUSED) continue;
      break;
    }
    if (is_trusted_listener(socket.get(), destination)) return socket;
    errno = EACCES;
    break;
  }
  return {};
}

bool send_packet(int socket, Bytes packet, int attached) {
  iovec data = piece(packet);
  msghdr message{.msg_iov = &data, .msg_iovlen = 1};
  Control control;
  if (attached >= 0) {
    message.msg_control = control.bytes.data();
    message.msg_controllen = control.bytes.size();
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    header->cmsg_len = CMSG_LEN(sizeof attached);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(header), &attached, sizeof attached);
  }
  return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

ssize_t receive_packet(int socket, Buffer packet, UniqueFd* attached) {
  iovec data{packet.data(), packet.size()};
  Control control;
  // With room for exactly one descriptor or none, the kernel closes any others.
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = control.bytes.data(),
                 .msg_controllen = attached != nullptr ? CMSG_LEN(sizeof(int)) : 0};
  const ssize_t size = recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (size >= 0 && attached != nullptr) *attached = attached_to(message);
  return size;
}

UniqueFd attached_to(const msghdr& message) {
  const cmsghdr* header = CMSG_FIRSTHDR(&message);
  int fd = -1;
  if (header != nullptr && header->cmsg_type == SCM_RIGHTS && header->cmsg_len == CMSG_LEN(sizeof fd))
    std::memcpy(&fd, CMSG_DATA(header), sizeof fd);
  return UniqueFd(fd);
}

}  // namespace sdp::local
