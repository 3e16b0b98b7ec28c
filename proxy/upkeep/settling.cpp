#include "proxy/upkeep/settling.hpp"

#include "proxy/context/members.hpp"

namespace proxy::upkeep {
namespace {

// Longer than a worker takes to tell the book of a fetch.
constexpr Duration kHoldBack = Milliseconds(400);
// The keeper hears about as often from a cluster of any size.
constexpr Duration kPeriodForEachGroup = Milliseconds(100);
constexpr std::size_t kGroupSize = 32;
constexpr int kKeepersTriedMax = 3;

Task<std::uint64_t> settle_with_keeper(Job& job, Services& services, const cluster::RosterPtr& roster,
                                       usage::Amounts due) {
  usage::Savings& savings = services.upstream.tallies.book->savings;
  // A failure marks that keeper down.
  for (int tries = 0; roster && tries < kKeepersTriedMax; ++tries) {
    const cluster::MemberPtr keeper = home_among(services, *roster, "the savings");
    if (!keeper) break;
    due.fetched += savings.take_debt();
    const cluster::Question settlement{
        .kind = cluster::Question::Settle, .length = due.fetched, .end = due.delivered};
    Task<std::optional<cluster::Reply>> telling = services.peers.tell(job, keeper, settlement);
    const std::optional<cluster::Reply> reply = co_await telling;
    if (reply && reply->kind == cluster::Reply::Follows) co_return std::min(reply->length, due.delivered);
  }
  co_return savings.settle(due);
}

Task<Done> settle(Job& job, Services& services) {
  usage::Book& book = *services.upstream.tallies.book;
  usage::Savings& savings = book.savings;
  do {
    const cluster::RosterPtr roster =
        services.config->cluster.members.empty() ? nullptr : services.peers.membership.roster();
    const Duration period = kPeriodForEachGroup * (1 + (roster ? roster->members.size() / kGroupSize : 0));
    if (const usage::Amounts due = savings.take_due(Clock::now() - kHoldBack - period); !due.is_empty()) {
      const std::uint64_t saved = co_await settle_with_keeper(job, services, roster, due);
      savings.saved += saved;
      if (roster) book.save_soon();
    }
    co_await job.sleep_until(job.loop().now() + period);
    savings.is_being_settled = false;
  } while (!savings.is_settled() && !savings.is_being_settled.exchange(true));
  co_return Done{};
}

}  // namespace

void settle_savings(Services& services) {
  if (services.is_closing || services.upstream.tallies.book->savings.is_being_settled.exchange(true)) return;
  start_errand(services.loop, services.chores, [&services](Job& job) { return settle(job, services); });
}

cluster::Reply take_settlement(Services& services, const cluster::Question& settlement) {
  usage::Book& book = *services.upstream.tallies.book;
  const std::uint64_t saved = book.savings.settle({settlement.end, settlement.length});
  book.save_soon();
  return {.kind = cluster::Reply::Follows, .length = saved};
}

}  // namespace proxy::upkeep
