// connect(), listen() and accept(): where a socket becomes SDP's or the kernel's.
#include <fcntl.h>
#include <net/if.h>

#include <cstring>

#include "sdp/preload/backlog.hpp"
#include "sdp/preload/real.hpp"
#include "sdp/preload/runtime.hpp"
#include "sdp/preload/setup.hpp"
#include "sdp/preload/socket.hpp"

namespace sdp::preload {
namespace {
// Under `both`: how long a first connect waits for SDP, and how long a failure is then remembered.
constexpr auto kFallbackDelay = std::chrono::seconds(1);
constexpr auto kFailureMemory = std::chrono::seconds(60);
constexpr auto kQuickFailure = std::chrono::microseconds(500);
constexpr auto kQuickFailureMemory = std::chrono::seconds(1);
constexpr std::size_t kFailuresMax = 4096;

// What the program's own socket would let in.
ListenOptions listen_options(int fd, const Address& bound) {
  int v6_only = 1;
  socklen_t length = sizeof v6_only;
  if (!bound.is_v4() && bound.is_wildcard()) getsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &v6_only, &length);
  std::array<char, IF_NAMESIZE> interface{};
  length = interface.size();
  getsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, interface.data(), &length);
  return {.address = bound,
          .dual_stack = v6_only == 0,
          .interface = interface.data(),
          .type_of_service = rules().type_of_service};
}

}  // namespace

void Socket::give_up_sdp() {
  outlet_.reset();
  error_ = 0;
  become(State::Fresh);
}

int Socket::connect(const Address& destination) {
  if (state_ == State::Bridged || state_ == State::Listening) return -EISCONN;
  if (state_ != State::Fresh) return connect_unreported_ ? finish_connect() : -EISCONN;
  const Use use = rules().use_for(Role::Client, destination);
  Runtime* runtime = use == Use::Tcp ? nullptr : Runtime::get();
  if (runtime == nullptr) return use == Use::Sdp ? -EMFILE : kPassOn;

  const Address name = bound ? Address::of_socket(fd()).value_or(Address{}) : Address{};
  const Route route{destination, name.is_wildcard() ? std::nullopt : std::optional(name.with_port(0)),
                    rules().transport, use == Use::Sdp};
  peer_ = destination;
  may_fall_back_ = use == Use::Both && !runtime->engine.has_link(route);
  runtime->engine.set_time(Clock::now());
  if (may_fall_back_) {
    if (!try_sdp(route, name.port)) return kPassOn;
  } else {
    attach(runtime->engine.connect(route, name.port));
    become(State::Connecting);
  }
  note_stream_state();
  connect_unreported_ = true;
  return nonblocking ? -EINPROGRESS : finish_connect();
}

// Decided here and now, even for a non-blocking socket, so that falling back is a plain connect().
bool Socket::try_sdp(const Route& route, std::uint16_t port) {
  Runtime& runtime = *Runtime::running();
  const TimePoint start = Clock::now();
  if (const auto known = runtime.without_sdp.find(route.destination);
      known != runtime.without_sdp.end() && start < known->second)
    return false;
  attach(runtime.engine.connect(route, port));
  become(State::Connecting);
  const TimePoint deadline = Clock::now() + kFallbackDelay;
  while (state_ == State::Connecting && !failed() && block(POLLOUT, deadline) == -EINTR) {
  }
  may_fall_back_ = false;
  if (state_ != State::Connecting) return true;
  const TimePoint now = Clock::now();
  if (runtime.without_sdp.size() >= kFailuresMax) runtime.without_sdp.clear();
  runtime.without_sdp[route.destination] =
      now + (now - start < kQuickFailure ? kQuickFailureMemory : kFailureMemory);
  give_up_sdp();
  return false;
}

int Socket::finish_connect() {
  if (state_ == State::Connecting && !failed()) {
    const int error = block(POLLOUT, nonblocking ? TimePoint{} : deadline_for(options.send_timeout));
    if (error != 0) return error == -EAGAIN ? (nonblocking ? -EALREADY : -EINPROGRESS) : error;
  }
  connect_unreported_ = false;
  if (state_ != State::Connecting) return 0;
  const int error = error_ != 0 ? error_ : ECONNABORTED;
  give_up_sdp();
  return -error;
}

int Socket::listen(int backlog) {
  if (state_ == State::Listening) return 0;
  if (state_ != State::Fresh) return -EINVAL;
  if (!bound) {
    const SocketAddress any = (family_ == AF_INET ? Address::any_v4(0) : Address{}).to_socket();
    bound = bind(fd(), any.get(), any.length) == 0;
  }
  own_ = Address::of_socket(fd()).value_or(Address{});
  const Use use = rules().use_for(Role::Server, own_);
  if (use == Use::Tcp || Runtime::get() == nullptr) return use == Use::Sdp ? -EMFILE : kPassOn;
  // If another thread has closed it, EBADF is right.
  // NOLINTNEXTLINE(clang-analyzer-unix.StdCLibraryFunctions)
  if (use == Use::Both && ::listen(fd(), backlog) != 0) return -errno;

  auto opened = std::make_unique<Backlog>(*this, listen_options(fd(), own_), use == Use::Both);
  const std::string transports = opened->open();
  if (transports.empty()) {
    if (use == Use::Both) return kPassOn;
    const char* hint =
        errno == EADDRNOTAVAIL && own_.is_loopback() ? " (verbs cannot listen on loopback)" : "";
    report(kLevelError, "cannot listen on " + own_.text() + " over SDP: " + std::strerror(errno) + hint);
    return -errno;
  }
  report(kLevelConnections, "listening on " + own_.text() + " over " + transports);
  backlog_ = std::move(opened);
  become(State::Listening);
  return 0;
}

int Socket::accept(int flags) {
  if ((flags & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) != 0) return -EINVAL;
  const TimePoint deadline = nonblocking ? TimePoint{} : deadline_for(options.receive_timeout);
  while (backlog_ && !backlog_->has_stream()) {
    if (const int error = block(POLLIN, deadline); error != 0) return error;
    if (backlog_ && !backlog_->has_stream()) return kPassOn;  // It is a TCP client that waits.
  }
  if (!backlog_) return -EINVAL;
  const int accepted = REAL(socket)(family_, SOCK_STREAM | flags, 0);
  if (accepted < 0) return -errno;
  Backlog::Arrival arrival = backlog_->take();
  const Ref<Socket> socket(new Socket(family_, (flags & SOCK_NONBLOCK) != 0));
  track(accepted, *socket);
  socket->options = options;
  socket->own_ = arrival.own;
  socket->peer_ = arrival.peer;
  socket->state_ = State::Connected;
  socket->attach(std::move(arrival.stream));
  socket->note_stream_state();
  return accepted;
}

}  // namespace sdp::preload
