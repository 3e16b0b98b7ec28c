#include "sdp/dialer.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "sdp/protocol/hub.hpp"

namespace sdp {
namespace {
// A listener's backlog holds 1,024 requests, and one that is dropped is sent again only seconds later.
constexpr std::size_t kHandshakesMax = 64;
// With this many streams on every link, another link brings another of the server's workers.
constexpr std::size_t kStreamsForAnotherLink = 16;
constexpr auto kRedialTime = std::chrono::milliseconds(500);
constexpr auto kRedialPause = std::chrono::milliseconds(50);
constexpr std::uint16_t kFirstPort = 32768;
}  // namespace

class Dialer::Peer final : public LinkOwner, Pinned {
 public:
  Peer(Dialer& dialer, const Route& route)
      : dialer_(dialer), route_(route), plain_(!dialer.hub_.settings.share_links) {}

  [[nodiscard]] bool has_link() const { return !open_.empty(); }
  [[nodiscard]] const std::vector<Link*>& links() const { return open_; }
  [[nodiscard]] bool idle() const { return open_.empty() && dialling_.empty() && waiting_.empty(); }

  void add(Stream& stream) {
    waiting_.enqueue(stream);
    advance();
  }

  void on_link_usable(Link& link) override {
    if (std::erase(dialling_, &link) != 0) {
      open_.push_back(&link);
      give_up_at_ = kNever;
      plain_ = !link.shared();
      links_max_ = link.terms().links_max;
      if (plain_ && waiting_.empty()) return link.close(0);
      if (plain_) link.open(*waiting_.dequeue());
    }
    advance();
  }

  void on_link_closed(Link& link, int error) override {
    link.dialer = nullptr;
    std::erase(open_, &link);
    if (error == 0) error = ECONNREFUSED;
    if (std::erase(dialling_, &link) != 0 && !will_redial(link, error)) on_dial_failed(error);
    advance();
  }

  void tick() {
    if (redial_at_ == kNever) return;
    if (dialer_.hub_.now < redial_at_) return dialer_.hub_.wake_by(redial_at_);
    redial_at_ = kNever;
    advance();
  }

 private:
  bool will_redial(const Link& link, int error) {
    if (!route_.redials || plain_ || !open_.empty() || error != ECONNREFUSED ||
        link.transport() != Transport::Verbs)
      return false;
    Hub& hub = dialer_.hub_;
    give_up_at_ = std::min(give_up_at_, hub.now + kRedialTime);
    if (hub.now >= give_up_at_) return false;
    redial_at_ = hub.now + kRedialPause;
    hub.wake_by(redial_at_);
    return true;
  }

  void advance() {
    if (std::exchange(advancing_, true)) return;
    if (plain_) {
      while (plain_ && dialling_.size() < kHandshakesMax && more_waiting_than(dialling_.size())) dial();
    } else {
      share();
    }
    advancing_ = false;
  }

  void share() {
    bool crowded = false;
    while (!waiting_.empty()) {
      Link* link = emptiest();
      crowded = link == nullptr || link->stream_count() >= kStreamsForAnotherLink;
      if (link == nullptr) break;
      link->open(*waiting_.dequeue());
    }
    if (crowded && dialling_.empty() && redial_at_ == kNever && open_.size() < links_max_) dial();
  }

  [[nodiscard]] Link* emptiest() const {
    Link* best = nullptr;
    for (Link* link : open_) {
      if (link->can_open() && (best == nullptr || link->stream_count() < best->stream_count())) best = link;
    }
    return best;
  }

  [[nodiscard]] bool more_waiting_than(std::size_t count) const {
    for (auto at = waiting_.begin(); at != waiting_.end(); ++at) {
      if (count-- == 0) return true;
    }
    return false;
  }

  void dial() {
    auto next = waiting_.begin();
    std::advance(next, plain_ ? dialling_.size() : 0);
    const std::uint16_t port = next == waiting_.end() ? 0 : next->client_port();
    Link* link = route_.transport != Transport::Verbs ? dialer_.local_.dial(route_, port) : nullptr;
    // Nothing listens for verbs on loopback, so it is tried there only if asked for by name.
    const bool try_verbs =
        route_.transport ? route_.transport != Transport::Local : !route_.destination.is_loopback();
    if (link == nullptr && try_verbs) {
      const bool refused_locally = !route_.transport && errno == ECONNREFUSED;
      link = dialer_.verbs_.dial(route_, port);
      if (link == nullptr && refused_locally) errno = ECONNREFUSED;
    }
    if (link == nullptr) return on_dial_failed(errno);
    link->dialer = this;
    dialling_.push_back(link);
  }

  void on_dial_failed(int error) {
    give_up_at_ = kNever;
    if (plain_) {
      if (Stream* stream = waiting_.dequeue()) stream->fail(error);
    } else if (open_.empty()) {
      while (Stream* stream = waiting_.dequeue()) stream->fail(error);
    } else {
      links_max_ = open_.size();
    }
  }

  Dialer& dialer_;
  Route route_;
  List<Stream, &Stream::turn_hook> waiting_;
  std::vector<Link*> dialling_;
  std::vector<Link*> open_;
  std::size_t links_max_ = 1;
  TimePoint redial_at_ = kNever;
  TimePoint give_up_at_ = kNever;
  bool plain_;
  bool advancing_ = false;
};

Dialer::Dialer(Hub& hub, Fabric& local, Fabric& verbs)
    : hub_(hub), local_(local), verbs_(verbs), last_port_(static_cast<std::uint16_t>(getpid() * 1021U)) {}

Dialer::~Dialer() = default;

StreamPtr Dialer::connect(const Route& route, std::uint16_t client_port) {
  // A stream has no port of its own in the kernel. This number only tells streams apart in logs.
  StreamPtr stream = Stream::create(hub_, client_port != 0 ? client_port : ++last_port_ | kFirstPort);
  if (peers_.size() > hub_.settings.idle_links_max && !has_link(route)) close_surplus_links();
  auto& peer = peers_[route];
  if (!peer) peer = std::make_unique<Peer>(*this, route);
  peer->add(*stream);
  if (peer->idle()) peers_.erase(route);
  return stream;
}

void Dialer::close_surplus_links() {
  std::vector<Link*> idle;
  for (const auto& [route, peer] : peers_)
    std::ranges::copy_if(peer->links(), std::back_inserter(idle),
                         [](Link* link) { return link->stream_count() == 0; });
  for (; idle.size() > hub_.settings.idle_links_max; idle.pop_back()) idle.back()->close(0);
}

bool Dialer::has_link(const Route& route) const {
  const auto found = peers_.find(route);
  return found != peers_.end() && found->second->has_link();
}

void Dialer::tick() {
  for (const auto& [route, peer] : peers_) peer->tick();
  std::erase_if(peers_, [](const auto& entry) { return entry.second->idle(); });
}

}  // namespace sdp
