#include "sdp/tools/perf/endpoint.hpp"

#include <netinet/tcp.h>

#include <cerrno>

namespace sdp::perf {
namespace {

constexpr auto kSpin = std::chrono::microseconds(200);

Settings settings_for(bool share_links, std::size_t zero_copy_bytes_min) {
  Settings settings = Settings::for_client(share_links);
  settings.zero_copy_bytes_min = zero_copy_bytes_min;
  settings.log = [](Severity, const std::string& text) {
    std::fprintf(stderr, "sdp-perf: %s\n", text.c_str());
  };
  return settings;
}

}  // namespace

Loop::Loop(bool share_links, std::size_t zero_copy_bytes_min)
    : engine(poller, settings_for(share_links, zero_copy_bytes_min), budget) {}

void Loop::step() {
  constexpr unsigned kTurnsForEachLook = 64;
  if (engine.has_links()) {
    for (TimePoint give_up = kNever;; relax_cpu()) {
      if (++steps_ % kTurnsForEachLook == 0) {
        const TimePoint now = Clock::now();
        engine.set_time(now);
        if (poller.run() > 0) return;
        if (now >= give_up) break;
        give_up = std::min(give_up, now + kSpin);
      }
      if (engine.turn()) return;
    }
    if (!engine.arm()) return;
  }
  poller.collect(1000);
  engine.set_time(Clock::now());
  poller.dispatch();
  engine.turn();
}

Endpoint::Endpoint(Loop& loop, UniqueFd socket) : loop_(&loop), socket_(std::move(socket)) {
  const int on = 1;
  setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  loop.poller.add(socket_.get(), EPOLLIN | EPOLLOUT | EPOLLET, *this);
}

Endpoint::Endpoint(StreamPtr stream) : stream_(std::move(stream)) { stream_->observe(this); }

Endpoint::~Endpoint() {
  if (socket_) loop_->poller.forget(*this);
}

std::unique_ptr<Endpoint> Endpoint::connect(Loop& loop, const Route& route) {
  if (route.transport != Transport::Tcp) return std::make_unique<Endpoint>(loop.engine.connect(route));
  UniqueFd opened(socket(route.destination.family(), SOCK_STREAM | SOCK_NONBLOCK, 0));
  const SocketAddress name = route.destination.to_socket();
  const int error =
      opened && (::connect(opened.get(), name.get(), name.length) == 0 || errno == EINPROGRESS) ? 0 : errno;
  auto endpoint = std::make_unique<Endpoint>(loop, std::move(opened));
  endpoint->error_ = error;
  return endpoint;
}

void Endpoint::on_events(std::uint32_t /*events*/) {
  readable_ = true;
  on_ready();
}

std::size_t Endpoint::read(Buffer into) {
  if (stream_) {
    const std::size_t count = stream_->read(into);
    if (count == 0) error_ = stream_->peer_finished() ? EPIPE : stream_->error();
    return count;
  }
  if (!readable_ || error_ != 0) return 0;
  const ssize_t count = recv(socket_.get(), into.data(), into.size(), 0);
  if (count == 0 || (count < 0 && errno != EAGAIN)) error_ = count == 0 ? EPIPE : errno;
  readable_ = std::cmp_equal(count, into.size());
  return std::max<ssize_t>(count, 0);
}

std::size_t Endpoint::write(Bytes bytes) {
  if (stream_) {
    const iovec whole = piece(bytes);
    error_ = stream_->error();
    if (advert_ && !advert_->ended()) return 0;
    if (const std::size_t taken = advert_ ? std::exchange(advert_, nullptr)->taken() : 0; taken > 0)
      return taken;
    advert_ = stream_->advertise(bytes);
    return advert_ ? 0 : stream_->write({&whole, 1});
  }
  const ssize_t count = error_ != 0 ? 0 : send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  if (count < 0 && errno != EAGAIN) error_ = errno;
  return std::max<ssize_t>(count, 0);
}

std::string Endpoint::describe() const {
  if (!stream_) return "tcp: " + Address::of_socket(socket_.get()).value_or(Address{}).text();
  const Link* link = stream_->link();
  return link == nullptr ? "closed"
                         : std::string(name_of(link->transport())) +
                               (link->shared() ? ", shared link: " : ", plain SDP: ") + link->describe();
}

void Endpoint::reset_on_close() {
  const linger option{1, 0};
  if (socket_) setsockopt(socket_.get(), SOL_SOCKET, SO_LINGER, &option, sizeof option);
}

}  // namespace sdp::perf
