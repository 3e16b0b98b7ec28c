#include "sdp/preload/bridge_socket.hpp"

#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

namespace sdp::preload {
namespace {

constexpr std::size_t kInProgramsTableMax = 16;
std::size_t in_programs_table = 0;

// Plain numbers, because a UniqueFd is always in the program's table.
int listen_on(Address& address) {
  const int listener = socket(address.family(), SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (listener < 0) return listener;
  const SocketAddress name = address.to_socket();
  if (bind(listener, name.get(), name.length) != 0 || ::listen(listener, 8) != 0) {
    close(listener);
    return -1;
  }
  address = Address::of_socket(listener).value_or(address);
  return listener;
}

// Any process could have connected first.
int accept_only(int listener, const Address& expected) {
  for (pollfd pending{listener, POLLIN, 0}; poll(&pending, 1, 1000) > 0 || errno == EINTR; errno = 0) {
    SocketAddress peer;
    const int accepted = accept4(listener, peer.get(), &peer.length, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (accepted < 0 || Address::from(peer.get()) == expected) return accepted;
    close(accepted);
  }
  return -1;
}

}  // namespace

std::unique_ptr<BridgeSocket> BridgeSocket::connect(Poller& poller, int fd, int family) {
  Annex* annex = in_programs_table < kInProgramsTableMax ? nullptr : Annex::with_room(poller.fd());
  std::unique_ptr<BridgeSocket> ours(new BridgeSocket(poller, annex));
  if (!ours->accept_from(fd, family, Address::loopback_v4()) &&
      (family != AF_INET6 || !ours->accept_from(fd, family, Address::loopback_v6()))) {
    return nullptr;
  }
  const int on = 1;
  ours->use([&on](int socket) { return setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on); });
  ours->reset_on_close(true);  // So that our death is no clean end.
  return ours;
}

BridgeSocket::BridgeSocket(Poller& poller, Annex* annex) : poller_(poller), annex_(annex) {
  ++(annex_ != nullptr ? annex_->descriptors : in_programs_table);
}

BridgeSocket::~BridgeSocket() {
  stop_watching();
  if (annex_ != nullptr && annexed_ >= 0) use(close);
  --(annex_ != nullptr ? annex_->descriptors : in_programs_table);
}

bool BridgeSocket::accept_from(int program_fd, int family, const Address& loopback) {
  Address listening = loopback;
  const int listener = in_table([&] { return listen_on(listening); });
  if (listener < 0) return false;
  const SocketAddress target = listening.to_socket(family);
  const bool dialled = ::connect(program_fd, target.get(), target.length) == 0 || errno == EINPROGRESS;
  const auto program = dialled ? Address::of_socket(program_fd) : std::nullopt;
  const int accepted = in_table([&] {
    const int result = program ? accept_only(listener, *program) : -1;
    close(listener);
    return result;
  });
  if (annex_ != nullptr) {
    annexed_ = accepted;
  } else {
    own_ = UniqueFd(accepted);
  }
  return accepted >= 0;
}

void BridgeSocket::watch(Poller::Handler& handler) {
  handler_ = &handler;
  use([this](int socket) { return poller_.add(socket, EPOLLIN | EPOLLOUT | EPOLLET, *handler_); });
}

void BridgeSocket::stop_watching() {
  if (handler_ == nullptr || fd() < 0) return;
  use([this](int socket) {
    poller_.remove(socket, *handler_);
    return true;
  });
}

void BridgeSocket::reset_on_close(bool reset) {
  const linger option{reset ? 1 : 0, 0};
  use([&option](int socket) { return setsockopt(socket, SOL_SOCKET, SO_LINGER, &option, sizeof option); });
}

void BridgeSocket::give_to_child() {
  if (annex_ == nullptr) return;
  stop_watching();  // The two share the poller, and the child will add it under its own number.
  annex_->give(annexed_);
}

bool BridgeSocket::take_from_parent() {
  if (annex_ == nullptr) return true;
  own_ = std::exchange(annex_, nullptr)->take();
  ++in_programs_table;
  if (own_) watch(*handler_);
  return static_cast<bool>(own_);
}

}  // namespace sdp::preload
