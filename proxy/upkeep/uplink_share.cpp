#include "proxy/upkeep/uplink_share.hpp"

#include "proxy/context/members.hpp"

namespace proxy::upkeep {
namespace {

using std::chrono::microseconds;

Task<Done> pay(Job& job, Services& services, upstream::Account& account) {
  constexpr std::uint64_t kWaitMicrosecondsMax = 60'000'000;
  const cluster::Question payment{
      .kind = cluster::Question::Pay, .account = account.name, .length = account.unpaid_bytes.exchange(0)};
  const cluster::RosterPtr roster = services.peers.membership.roster();
  std::optional<cluster::Reply> reply;
  if (const cluster::MemberPtr keeper = roster ? home_among(services, *roster, "the uplink") : nullptr) {
    Task<std::optional<cluster::Reply>> telling = services.peers.tell(job, keeper, payment);
    reply = co_await telling;
  }
  if (!reply) reply = take_payment(services, payment);
  account.waits_until = job.loop().now() + microseconds(std::min(reply->wait_us, kWaitMicrosecondsMax));
  co_return Done{};
}

}  // namespace

void pay_for_uplink(Services& services, std::shared_ptr<upstream::Account> account) {
  if (services.is_closing) return;
  start_errand(services.loop, services.jobs,
               [&services, account = std::move(account)](Job& job) { return pay(job, services, *account); });
}

cluster::Reply take_payment(Services& services, const cluster::Question& payment) {
  const std::uint64_t rate = services.config->cluster.origin_rate_max;
  const Duration wait = rate == 0 ? Duration{}
                                  : services.peers.membership.uplink_clock.charge(
                                        payment.account, payment.length, rate, services.loop.now());
  return {.kind = cluster::Reply::Follows, .wait_us = static_cast<std::uint64_t>(wait / microseconds(1))};
}

}  // namespace proxy::upkeep
