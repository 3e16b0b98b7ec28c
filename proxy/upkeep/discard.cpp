#include "proxy/upkeep/discard.hpp"

#include "proxy/context/members.hpp"
#include "proxy/io/errand.hpp"
#include "proxy/store/disk_tier.hpp"

namespace proxy::upkeep {
namespace {

cluster::Question question_to_drop(Bytes key, Bytes validator) {
  return {.kind = cluster::Question::Drop, .key = std::string(key), .validator = std::string(validator)};
}

Task<Done> tell_one(Job& job, cluster::Peers& peers, cluster::MemberPtr member, cluster::Question question) {
  Task<std::optional<cluster::Reply>> telling = peers.tell(job, std::move(member), std::move(question));
  co_await telling;
  co_return Done{};
}

}  // namespace

void discard_here(Services& services, Bytes keys) {
  while (!keys.empty()) {
    const std::string key(http::take_until(keys, '\n'));
    services.cache.invalidate(key);
    services.peers.membership.hashes.forget(key);
  }
}

Task<Done> discard_elsewhere(Job& job, Services& services, std::string keys) {
  cluster::RosterPtr roster = services.peers.membership.roster();
  if (!roster) co_return Done{};
  Task<Done> telling = services.peers.tell_all(job, std::move(roster), {cluster::Question::Discard, keys});
  co_return co_await telling;
}

Task<Done> drop_version_here(Job& job, Services& services, std::string key, std::string validator) {
  if (const store::InquiryPtr inquiry = services.cache.ask_disk(key)) co_await inquiry->wait(job);
  services.cache.remove_version(key, validator);
  services.peers.membership.hashes.forget(key);
  co_return Done{};
}

Task<Done> make_way_for_reload(const Context& context, const http::Response& reply, bool has_stripes) {
  Services& services = context.services;
  if (const store::EntryPtr held = services.cache.peek(context.request)) services.cache.remove(*held->body);
  const cluster::Question drop = question_to_drop(context.request.key(), rfc9111::strong_validator(reply));
  co_await drop_version_here(context.job, services, drop.key, drop.validator);
  if (const cluster::RosterPtr roster = has_stripes ? services.peers.membership.roster() : nullptr)
    co_await services.peers.tell_all(context.job, roster, drop);
  co_return Done{};
}

void drop_version_at_home(Services& services, const cluster::Roster& roster, const store::ObjectKey& key) {
  const cluster::MemberPtr home = home_among(services, roster, key.name);
  if (!home) return;
  start_errand(services.loop, services.jobs,
               [&services, home, drop = question_to_drop(key.name, key.version.validator)](Job& job) {
                 return tell_one(job, services.peers, home, drop);
               });
}

}  // namespace proxy::upkeep
