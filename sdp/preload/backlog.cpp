#include "sdp/preload/backlog.hpp"

#include <fcntl.h>

#include "sdp/preload/runtime.hpp"
#include "sdp/preload/setup.hpp"
#include "sdp/preload/socket.hpp"

namespace sdp::preload {
namespace {
// The program's own figure is ignored: a refusal here is final, where TCP would send its SYN again.
constexpr std::size_t kArrivalsMax = 65536;
}  // namespace

Backlog::~Backlog() { stop(); }

std::string Backlog::open() {
  if (rules().transport != Transport::Local) verbs_ = listen(Transport::Verbs, options_);
  if (rules().transport != Transport::Verbs) local_ = listen(Transport::Local, options_);
  with_verbs_ = verbs_ != nullptr;
  if (!verbs_ && !local_) return {};
  start();
  return std::string(verbs_ ? "verbs" : "") + (verbs_ && local_ ? ", " : "") + (local_ ? "local" : "") +
         (with_tcp_ ? ", tcp" : "");
}

void Backlog::start() {
  Runtime* runtime = Runtime::get();
  if (runtime == nullptr || std::exchange(started_, true)) return;
  // A verbs listener cannot be shared, so it goes to the first process that asks.
  if (with_verbs_ && !verbs_) verbs_ = listen(Transport::Verbs, options_);
  for (Listener* listener : {local_.get(), verbs_.get()}) {
    if (listener == nullptr) continue;
    listener->start(runtime->poller, [this, runtime](std::unique_ptr<LinkRequest> request) {
      runtime->engine.accept(std::move(request), *this);
    });
  }
  if (!with_tcp_) return;
  tcp_ = UniqueFd(fcntl(socket_.fd(), F_DUPFD_CLOEXEC, 0));
  runtime->poller.add(tcp_.get(), EPOLLIN | EPOLLET, *this);
}

void Backlog::stop() {
  if (!std::exchange(started_, false)) return;
  Runtime& runtime = *Runtime::running();
  if (local_) local_->stop();
  verbs_.reset();
  if (tcp_) runtime.poller.remove(tcp_.get(), *this);
  tcp_.reset();
  runtime.engine.stop_accepting(*this);
}

bool Backlog::give_up_udp_port(std::uint16_t port) {
  if (port != options_.address.port || !verbs_ || !verbs_->give_up_udp_port()) return false;
  report(kLevelConnections,
         "the program took UDP port " + std::to_string(port) + ", so iWARP clients cannot find it");
  return true;
}

void Backlog::before_fork() {
  if (!waited_on_) stop();
}

void Backlog::abandon() {
  // Leaked on purpose: their destructors would act on the parent's engine and devices.
  static_cast<void>(verbs_.release());
  static_cast<void>(std::exchange(arrivals_, std::make_unique<std::deque<Arrival>>()).release());
  tcp_.reset();
  if (local_) local_->forget_poller();
  started_ = waited_on_ = false;
}

bool Backlog::is_ready() {
  waited_on_ = true;
  start();
  pollfd tcp{socket_.fd(), POLLIN, 0};
  return has_stream() || (with_tcp_ && poll(&tcp, 1, 0) > 0);
}

Backlog::Arrival Backlog::take() {
  waited_on_ = true;
  Arrival first = std::move(arrivals_->front());
  arrivals_->pop_front();
  return first;
}

bool Backlog::has_room(Transport /*transport*/) { return arrivals_->size() < kArrivalsMax; }

void Backlog::accept(StreamPtr stream) {
  if (arrivals_->size() >= kArrivalsMax) return stream->refuse();
  const Address own = stream->own_address();
  const Address peer = stream->peer_address();
  if (logs(kLevelConnections))
    report(kLevelConnections,
           "accepted " + peer.text() + " over " + std::string(name_of(stream->link()->transport())));
  arrivals_->push_back({std::move(stream), own, peer});
  on_events(0);
}

void Backlog::on_refused(Transport transport, Refusal /*reason*/) {
  report(kLevelError, "refused a " + std::string(name_of(transport)) +
                          " client: a bad Hello, or too few descriptors or too little locked memory");
}

void Backlog::on_events(std::uint32_t /*events*/) { socket_.announce(POLLIN | POLLRDNORM); }

}  // namespace sdp::preload
