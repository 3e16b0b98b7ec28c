#include "proxy/upkeep/writes.hpp"

#include "proxy/context/members.hpp"
#include "proxy/io/errand.hpp"
#include "proxy/sites/key.hpp"
#include "proxy/upkeep/discard.hpp"

namespace proxy::upkeep {
namespace {

using cluster::Question;

Task<Done> tell_members(Job& job, Services& services, cluster::RosterPtr roster, Question forget) {
  const cluster::MemberPtr home = roster->home_of(forget.key);
  if (home->is_self) co_return co_await tell_holders(job, services, forget);
  if (services.peers.is_up(home)) {
    Task<std::optional<cluster::Reply>> telling = services.peers.tell(job, home, forget);
    const std::optional<cluster::Reply> reply = co_await telling;
    if (reply) co_return Done{};
  }
  co_return co_await discard_elsewhere(job, services, forget.text);
}

Task<Done> spread_write(Job& job, Services& services, cluster::RosterPtr roster, Question forget) {
  if (roster) co_await tell_members(job, services, roster, forget);
  if (services.succession.has_begun) co_await services.succession.tell_successor(job, forget.text);
  discard_here(services, forget.text);  // A miss may have brought the old reply back from its home.
  co_return Done{};
}

}  // namespace

Task<bool> register_copy(const Context& context, bool by_home, bool is_likely_stored) {
  const cluster::RosterPtr roster = roster_for(context, context.request.url);
  if (!roster) co_return false;
  cluster::Peers& peers = context.services.peers;
  const std::string key(context.request.key());
  const cluster::MemberPtr home = roster->home_of(key);
  if (home->is_self) peers.membership.copies.note_holder(key, Clock::now());
  // The question for the object registers it. And while the home is down, writers tell everyone.
  if (home->is_self || by_home || !peers.is_up(home)) co_return true;
  if (!is_likely_stored) co_return false;
  const Question holding{.kind = Question::Holding, .key = key};
  Task<std::optional<cluster::Reply>> telling = peers.tell(context.job, home, holding);
  const std::optional<cluster::Reply> reply = co_await telling;
  co_return reply || home->down;
}

bool may_have_missed_a_write(const Context& context, const store::Entry& entry) {
  if (context.services.succession.has_begun) return true;  // Writes go to the successor now.
  if (context.config->cluster.members.empty()) return false;
  const cluster::Membership& membership = context.services.peers.membership;
  if (membership.has_slept(Clock::now())) return true;
  const std::uint32_t doubts = membership.doubts();
  if (entry.cleared_of_doubts == doubts) return false;
  const cluster::RosterPtr roster = roster_for(context, context.request.url);
  // No news comes to a proxy that is not in the list.
  if (roster && (!roster->self || !entry.is_registered ||
                 membership.is_in_doubt(*roster->home_of(context.request.key()), entry.asked_at)))
    return true;
  entry.cleared_of_doubts = doubts;
  return false;
}

void take_news(Services& services, const Question& discard) {
  constexpr std::uint64_t kKnownMsMax = std::uint64_t{1} << 40;
  discard_here(services, discard.text);
  cluster::Membership& membership = services.peers.membership;
  const auto address = Address::parse(discard.home);
  const cluster::RosterPtr roster = membership.roster();
  const cluster::MemberPtr home = address && roster ? roster->find(*address) : nullptr;
  if (!home) return;
  const Milliseconds known(home->down ? 0 : std::min(discard.known_ms, kKnownMsMax));
  membership.doubt_copies(home.get(), Clock::now() - known);
}

Task<Done> end_copies(const Context& context, const http::Url& url, Change change) {
  Services& services = context.services;
  Question forget{.kind = Question::Forget, .key = sites::public_key_of(context.site(), url)};
  for (const std::string& key : sites::keys_of(context.site(), url)) http::append(forget.text, key, "\n");
  discard_here(services, forget.text);
  const cluster::RosterPtr roster = roster_for(context, url);
  if (!roster && !services.succession.has_begun) co_return Done{};
  // Holders register with the successor now.
  forget.to_all = change == Change::Purge || services.succession.has_begun;
  forget.roster_digest = roster ? roster->digest() : 0;
  const Work work = [&services, roster, forget](Job& job) {
    return spread_write(job, services, roster, forget);
  };
  co_return co_await see_through(context.job, services.jobs, work);
}

Task<Done> tell_holders(Job& job, Services& services, Question forget) {
  discard_here(services, forget.text);
  cluster::Membership& membership = services.peers.membership;
  const cluster::RosterPtr roster = membership.roster();
  if (!roster) co_return Done{};
  const cluster::CopyRegister::News news = membership.copies.news_of_write(forget.key);
  const bool is_same_cluster = roster->self && roster->digest() == forget.roster_digest;
  if (!news.is_for_all() && !forget.to_all && is_same_cluster) co_return Done{};
  Question discard{Question::Discard, forget.text};
  if (news.known_since && roster->self) {
    discard.home = roster->members[*roster->self]->address.text();
    discard.known_ms = (Clock::now() - *news.known_since) / Milliseconds(1);
  }
  Task<Done> telling = services.peers.tell_all(job, roster, discard);
  co_await telling;
  membership.copies.note_told(forget.key, news);
  co_return Done{};
}

}  // namespace proxy::upkeep
