#include "proxy/cluster/discovery.hpp"

#include "proxy/http/text.hpp"
#include "proxy/io/errand.hpp"

namespace proxy::cluster {
namespace {

// The resolver keeps each answer for its TTL, so most rounds ask nothing.
constexpr Duration kRoundPeriod = std::chrono::seconds(1);
// A fault in DNS must not move every stripe.
constexpr Duration kAnswerLife = std::chrono::minutes(5);
constexpr std::size_t kQueriesAtOnce = 64;
constexpr std::size_t kMembersMax = 8192;

unsigned rack_of(const Config::Cluster& cluster, const Address& address) {
  const auto found = std::ranges::find_if(
      cluster.subnets, [&address](const auto& subnet) { return subnet.first.contains(address); });
  return found == cluster.subnets.end() ? 0 : found->second;
}

class Discovery final : public Errand {
 public:
  Discovery(upstream::Services& services, Membership& membership)
      : Errand(services.loop), services_(services), membership_(membership) {}
  ~Discovery() override { cancel(); }

  void begin() {
    keep_watch();
    launch(services_.jobs, run());
  }

 private:
  struct Known {
    std::vector<Address> addresses;
    TimePoint until;
  };

  Task<Done> run() {
    for (;;) {
      const std::shared_ptr<const Config> config = services_.config;
      std::vector<Listed> listed = co_await resolve_all(config->cluster);
      membership_.publish(std::move(listed), *config);
      if (config != services_.config) continue;
      if (config->cluster.members.empty()) co_return Done{};
      co_await wait(loop().now() + kRoundPeriod);
    }
  }

  Task<std::vector<Listed>> resolve_all(const Config::Cluster& cluster) {
    const std::vector<Config::Cluster::Name>& names = cluster.members;
    std::erase_if(known_, [this](const auto& entry) { return expired(entry.second.until); });
    std::vector<Listed> all;
    for (std::size_t index = 0, prepared = 0, member_at = 0; index < names.size(); ++index) {
      for (; prepared < std::min(names.size(), index + kQueriesAtOnce); ++prepared)
        services_.resolver.prepare(names[prepared].host);
      co_await refresh(names[index].host);
      const Config::Cluster::Name& name = names[index];
      if (!name.is_rail) member_at = all.size();
      for (const Address& address : known_[name.host].addresses) {
        if (!name.is_rail) {
          all.push_back(
              {address.with_port(name.port), name.rack != 0 ? name.rack : rack_of(cluster, address)});
        } else if (all.size() == member_at + 1) {
          all.back().more_rails.push_back(address.with_port(name.port));
        }
      }
    }
    if (all.size() > kMembersMax) {
      if (complaints_.allows(loop().now()))
        log::warning(
            http::join("cluster.members gives over ", kMembersMax, " addresses; the rest are left out"));
      std::ranges::sort(all);
      all.resize(kMembersMax);
    }
    co_return all;
  }

  Task<Done> refresh(const std::string& host) {
    Result<upstream::Resolved> resolved =
        co_await services_.resolver.resolve(*this, host, 0, 2 * kMembersMax);
    if (!resolved) {
      if (complaints_.allows(loop().now())) log::warning("cluster.members: " + resolved.error().cause);
      co_return Done{};
    }
    // A host that has both kinds of address is one member.
    std::vector<Address>& addresses = resolved->addresses;
    if (std::ranges::any_of(addresses, &Address::is_v4))
      std::erase_if(addresses, std::not_fn(&Address::is_v4));
    known_[host] = {std::move(addresses), loop().now() + kAnswerLife};
    co_return Done{};
  }

  void keep_watch() {
    const Duration timeout = services_.config->cluster.timeout;
    membership_.note_awake(Clock::now(), timeout);
    watch_.run_by(loop().now() + (timeout / 4));
  }

  upstream::Services& services_;
  Membership& membership_;
  std::map<std::string, Known> known_;
  log::Throttle complaints_;
  DeferredCall watch_{loop(), [this] { keep_watch(); }};
};

}  // namespace

void discover(upstream::Services& services, Membership& membership) {
  for (Job& job : services.jobs) {
    if (dynamic_cast<Discovery*>(&job) != nullptr) return job.wake();
  }
  (new Discovery(services, membership))->begin();
}

}  // namespace proxy::cluster
