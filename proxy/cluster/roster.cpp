#include "proxy/cluster/roster.hpp"

#include <numeric>

#include "proxy/cluster/relays.hpp"
#include "proxy/http/text.hpp"
#include "proxy/log/log.hpp"

namespace proxy::cluster {
namespace {

MemberPtr member_at(const Listed& listed, bool is_self, const Roster* older) {
  std::vector<Address> rails{listed.address};
  rails.insert(rails.end(), listed.more_rails.begin(), listed.more_rails.end());
  if (MemberPtr known = older != nullptr ? older->find(listed.address) : nullptr;
      known && known->is_self == is_self && std::ranges::equal(known->rails, rails, {}, &Rail::address))
    return known;
  auto member = std::make_shared<Member>();
  member->address = listed.address;
  member->is_self = is_self;
  for (const Address& address : rails) member->rails.emplace_back().address = address;
  return member;
}

}  // namespace

std::uint64_t Roster::digest() const { return std::accumulate(ids.begin(), ids.end(), std::uint64_t{0}); }

MemberPtr Roster::find(const Address& address) const {
  const auto found = std::ranges::lower_bound(members, address, {}, &Member::address);
  return found != members.end() && (*found)->address == address ? *found : nullptr;
}

bool is_ours(const Config& config, const Address& address) {
  return std::ranges::any_of(config.server.listen, [&address](const ListenSpec& listener) {
    if (listener.address.port != address.port) return false;
    if (listener.interface.empty() && !listener.address.is_wildcard()) return listener.address == address;
    return access::is_on_this_host(address) &&
           (listener.interface.empty() || sdp::is_address_of(listener.interface, address));
  });
}

RosterPtr Membership::roster() {
  const std::scoped_lock lock(mutex_);
  return roster_;
}

bool Membership::lists(const MemberPtr& member) {
  const RosterPtr current = roster();
  return current && current->find(member->address) == member;
}

void Membership::doubt_copies(Member* home, TimePoint until) {
  const std::scoped_lock lock(mutex_);
  std::atomic<TimePoint>& limit = home != nullptr ? home->doubted_until : all_doubted_until_;
  limit = std::max(limit.load(), until);
  ++doubts_;
}

void Membership::note_awake(TimePoint now, Duration timeout) {
  if (has_slept(now)) doubt_copies(nullptr, now);
  awake_until_ = now + timeout;
}

void Membership::publish(std::vector<Listed> listed, const Config& config) {
  std::ranges::sort(listed);
  listed.erase(std::ranges::unique(listed, {}, &Listed::address).begin(), listed.end());
  std::vector<unsigned> racks;
  const RosterPtr older = roster();
  const auto newer = std::make_shared<Roster>();
  for (const Listed& one : listed) {
    const Address& address = one.address;
    racks.push_back(one.rack);
    const bool is_self = is_ours(config, address);
    if (is_self) newer->self = newer->members.size();
    newer->members.push_back(member_at(one, is_self, older.get()));
    newer->ids.push_back(id_of(address));
    newer->is_on_one_host = newer->is_on_one_host && access::is_on_this_host(address);
  }
  if (newer->self) newer->group = group_of(*newer->self, racks);
  if (older ? older->members == newer->members && older->group == newer->group : listed.empty()) return;
  {
    const std::scoped_lock lock(mutex_);
    roster_ = listed.empty() ? nullptr : newer;
  }
  doubt_copies(nullptr, Clock::now());  // Some have a new home, which does not know of them.
  log::info(http::join("the cluster has ", listed.size(), listed.size() == 1 ? " member" : " members"));
  if (!newer->self && !listed.empty())
    log::warning(
        "cluster.members names no address that this proxy listens on, so it reads from them but owns "
        "nothing");
}

}  // namespace proxy::cluster
