#include "sdp/verbs/port_lookup.hpp"

#include <sys/random.h>

#include <cerrno>

#include "sdp/verbs/bound_socket.hpp"

namespace sdp::verbs {
namespace {

constexpr std::uint32_t kMagic = 0x53445050;  // "SDPP"
constexpr auto kIntervalMax = std::chrono::seconds(2);
constexpr int kDatagramsAtOnce = 64;

// The same size both ways, so that a forged question gains its sender nothing.
struct Datagram {
  enum Kind : std::uint8_t { Question = 1, Answer = 2 };

  wire::U32 magic = kMagic;
  Kind kind{};
  std::uint8_t reserved = 0;
  wire::U16 port = 0;
  wire::U32 nonce = 0;

  [[nodiscard]] bool is(Kind wanted, ssize_t size) const {
    return size == sizeof(Datagram) && magic == kMagic && kind == wanted;
  }
};
static_assert(sizeof(Datagram) == 12);

}  // namespace

std::unique_ptr<PortAnswerer> PortAnswerer::open(const ListenOptions& options, std::uint16_t iwarp_port) {
  UniqueFd socket = bound_socket(SOCK_DGRAM, options.address, options.dual_stack);
  if (!socket) return nullptr;
  const int on = 1;
  if (options.address.is_v4()) {
    setsockopt(socket.get(), IPPROTO_IP, IP_PKTINFO, &on, sizeof on);
  } else {
    setsockopt(socket.get(), IPPROTO_IPV6, IPV6_RECVPKTINFO, &on, sizeof on);
  }
  return std::unique_ptr<PortAnswerer>(new PortAnswerer(std::move(socket), iwarp_port));
}

void PortAnswerer::stop() {
  if (poller_ != nullptr) std::exchange(poller_, nullptr)->remove(socket_.get(), *this);
}

void PortAnswerer::start(Poller& poller) {
  poller_ = &poller;
  poller.add(socket_.get(), EPOLLIN, *this);
}

void PortAnswerer::on_events(std::uint32_t /*events*/) {
  for (int count = 0; count < kDatagramsAtOnce; ++count) {
    Datagram datagram;
    SocketAddress client;
    iovec bytes{&datagram, sizeof datagram};
    // Where the question arrived. Sending it back makes the answer leave from that address.
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(in6_pktinfo))> arrival{};
    msghdr message{client.get(), client.length, &bytes, 1, arrival.data(), arrival.size(), 0};
    const ssize_t size = recvmsg(socket_.get(), &message, MSG_TRUNC);
    if (size < 0) return;
    if (!datagram.is(Datagram::Question, size)) continue;
    datagram.kind = Datagram::Answer;
    datagram.port = iwarp_port_;
    sendmsg(socket_.get(), &message, 0);
  }
}

std::unique_ptr<PortLookup> PortLookup::open(Poller& poller, const Address& source, const Address& server,
                                             Callback on_answer) {
  UniqueFd socket = bound_socket(SOCK_DGRAM, source.with_port(0), false);
  const SocketAddress name = server.to_socket();
  if (!socket || connect(socket.get(), name.get(), name.length) != 0) return nullptr;
  return std::unique_ptr<PortLookup>(new PortLookup(poller, std::move(socket), std::move(on_answer)));
}

PortLookup::PortLookup(Poller& poller, UniqueFd socket, Callback on_answer)
    : poller_(poller), socket_(std::move(socket)), on_answer_(std::move(on_answer)) {
  [[maybe_unused]] const ssize_t filled = getrandom(&nonce_, sizeof nonce_, GRND_NONBLOCK);
  poller_.add(socket_.get(), EPOLLIN, *this);
}

PortLookup::~PortLookup() { poller_.remove(socket_.get(), *this); }

TimePoint PortLookup::ask(TimePoint now) {
  if (now < next_question_) return next_question_;
  const Datagram question{.kind = Datagram::Question, .nonce = nonce_};
  send(socket_.get(), &question, sizeof question, 0);
  next_question_ = now + interval_;
  interval_ = std::min<Duration>(2 * interval_, kIntervalMax);
  return next_question_;
}

void PortLookup::on_events(std::uint32_t /*events*/) {
  Datagram answer;
  const ssize_t size = recv(socket_.get(), &answer, sizeof answer, MSG_TRUNC);
  const int error = size < 0 ? errno : 0;
  const bool answered = answer.is(Datagram::Answer, size) && answer.nonce == nonce_ && answer.port != 0;
  if (!answered && (error == 0 || error == EAGAIN)) return;
  const Callback on_answer = std::move(on_answer_);
  on_answer(answer.port, error);
}

}  // namespace sdp::verbs
