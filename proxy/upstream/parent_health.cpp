#include "proxy/upstream/parent_health.hpp"

#include "proxy/http/text.hpp"
#include "proxy/upstream/race.hpp"

namespace proxy::upstream {
namespace {

constexpr Duration kLookPeriod = std::chrono::milliseconds(100);

// How long a parent may be silent before a probe, and then again for the probe's answer.
Duration silence_allowed(const Config& config) {
  return std::min<Duration>(std::chrono::seconds(2), config.upstream.response_timeout / 3);
}

// Goes on until the parent answers, so that no client's request has to find out whether it has thawed.
class Probe final : public Job {
 public:
  static void launch(Services& services, std::shared_ptr<const Config> config, const Parent& parent) {
    auto* probe = new Probe(services, std::move(config), parent);
    services.jobs.push_back(*probe);
    probe->start(probe->run());
  }
  ~Probe() override { cancel(); }

 private:
  Probe(Services& services, std::shared_ptr<const Config> config, const Parent& parent)
      : Job(services.loop), services_(services), config_(std::move(config)), parent_(parent) {}

  Task<Done> run() {
    // After a reload, only requests from before it use this parent.
    for (bool current = true; current; current = config_ == services_.config) {
      const bool alive = co_await ask();
      if (alive) {
        if (parent_.frozen.exchange(false)) {
          parent_.down_until = TimePoint{};
          parent_.has_failed = false;
        }
        break;
      }
      const TimePoint again = loop().now() + config_->upstream.parent_retry;
      mark_down(parent_, *config_, loop().now(), "it does not answer");
      parent_.down_until = again + (2 * silence_allowed(*config_));
      parent_.frozen = true;
      while (!expired(again)) co_await wait(again);
    }
    parent_.next_probe = loop().now() + silence_allowed(*config_);
    co_return Done{};
  }

  // Any answer will do, even a refusal to serve us. What we ourselves lack says nothing against it.
  Task<bool> ask() {
    constexpr Bytes kRequest =
        "OPTIONS http://sdproxy.invalid/ HTTP/1.1\r\nHost: sdproxy.invalid\r\nMax-Forwards: 0\r\nConnection: "
        "close\r\n\r\n";
    const Result<Resolved> resolved = co_await services_.resolver.resolve(*this, parent_.host, parent_.port);
    if (!resolved) co_return !parent_.frozen;
    const Race race{*resolved, parent_.pool_key, parent_.sdp, loop().now() + silence_allowed(*config_)};
    const RaceResult result = co_await connect_to_any(*this, services_.pool, race);
    if (!result.winner) co_return is_our_own_fault(result.error) && !parent_.frozen;
    Channel& channel = *result.winner->channel;
    channel.send({kRequest});
    for (channel.flush(); channel.read(loop().scratch()) == 0; channel.flush()) {
      if (channel.at_end() || channel.read_failed()) co_return true;
      if (expired(race.deadline)) co_return false;
      co_await wait(race.deadline);
    }
    co_return true;
  }

  void on_done() override { delete this; }

  Services& services_;
  std::shared_ptr<const Config> config_;
  const Parent& parent_;
};

}  // namespace

void mark_down(const Parent& parent, const Config& config, TimePoint now, Bytes cause) {
  const Duration retry = config.upstream.parent_retry;
  const TimePoint before = parent.down_until;
  parent.has_failed = true;
  parent.down_until = std::max(before, now + retry);
  // The clock starts at boot, so its zero need not be long ago.
  if (before == TimePoint{} || before + retry < now)
    log::warning(http::join("parent ", parent.name, " is down: ", cause));
}

ParentWatch::ParentWatch(Services& services, const std::shared_ptr<const Config>& config,
                         const Parent& parent)
    : services_(services),
      config_(config),
      parent_(parent),
      suspect_at_(services.loop.now() + silence_allowed(*config)) {}

bool ParentWatch::gives_up() {
  const TimePoint now = services_.loop.now();
  if (now < suspect_at_) return false;
  TimePoint due = parent_.next_probe;
  if (now >= due && parent_.next_probe.compare_exchange_strong(due, kNever))
    Probe::launch(services_, config_, parent_);
  return parent_.frozen;
}

TimePoint ParentWatch::next_look() const {
  return std::max(suspect_at_, next_multiple(services_.loop.now(), kLookPeriod));
}

}  // namespace proxy::upstream
