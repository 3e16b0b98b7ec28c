#include "proxy/upkeep/rounds.hpp"

#include "proxy/pins/blob_streams.hpp"
#include "proxy/store/disks.hpp"
#include "proxy/upkeep/pin_sync.hpp"

namespace proxy::upkeep {
namespace {

constexpr Duration kRoundPeriod = std::chrono::seconds(1);
// Members are started together, but not at one moment.
constexpr Duration kStartingTime = std::chrono::seconds(10);
constexpr std::size_t kCallsAtOnceMax = 8;

}  // namespace

void Rounds::make_round() {
  const bool is_in_cluster = !services_.config->cluster.members.empty();
  if (!is_in_cluster && services_.cache.disks().empty()) return;
  next_.run_by(services_.loop.now() + kRoundPeriod);
  if (!is_tending_ && !services_.pins.is_empty())
    start_errand(services_.loop, services_.chores, [this](Job& job) { return tend_pins(job); });
  const cluster::RosterPtr roster = is_in_cluster ? services_.peers.membership.roster() : nullptr;
  if (roster && !services_.draining) call_on_members(*roster);
}

void Rounds::call_on_members(const cluster::Roster& roster) {
  const std::size_t size = roster.members.size();
  const std::size_t others = size - (roster.self ? 1 : 0);
  if (others == 0 || calls_ >= kCallsAtOnceMax) return;
  // Every other call is on the next in the list, so that in a cluster of any size someone soon misses a
  // member.
  const std::size_t step = count_ % 2 == 0 || others == 1 ? 1 : 2 + (count_ / 2 % (others - 1));
  ++count_;
  std::vector due{roster.members[(roster.self.value_or(0) + step) % size]};
  for (std::size_t tried = 0; tried < size && due.size() < 2; ++tried) {
    const cluster::MemberPtr& member = roster.members[++last_missed_ % size];
    if (member->seems_down() && member != due.front()) due.push_back(member);
  }
  for (const cluster::MemberPtr& member : due)
    start_errand(services_.loop, services_.chores, [this, member](Job& job) { return call_on(job, member); });
}

Task<Done> Rounds::call_on(Job& job, cluster::MemberPtr member) {
  ++calls_;
  const cluster::RosterPtr roster = services_.peers.membership.roster();
  const cluster::Question look{
      .home = roster && roster->self ? roster->members[*roster->self]->address.text() : "",
      .is_a_look = true};
  Task<Result<cluster::Call>> asking = services_.peers.ask(job, member, look);
  Result<cluster::Call> call = co_await asking;
  std::optional<cluster::Reply> reply;
  if (call) {
    reply = call->reply;
    services_.peers.hang_up(std::move(*call));
  } else if (call.error().status != 503 && (member->has_answered || job.expired(began_ + kStartingTime))) {
    member->set_problem(call.error().cause);
    member->is_missing = true;
  }
  const bool shares_pins = reply && reply->pins_digest != 0 && services_.pins.is_open();
  if (shares_pins && reply->pins_digest != digest_of_pins(services_.pins)) {
    const auto problems = co_await learn_pins(job, services_, member);
    if (!problems.empty() && complaints_.allows(job.loop().now()))
      log::warning("a pin of the cluster is not here: " + problems.begin()->second);
  }
  --calls_;
  if (!shares_pins) co_return Done{};
  for (const pins::PinPtr& pin : services_.pins.all()) {
    if (!pin->manifest.is_for_cluster || pin->is_being_fetched || pin->lacking().empty()) continue;
    const std::string problem = co_await fetch_lacking(job, services_, pin, member);
    if (!problem.empty())
      log::debug(http::join("the pin ", pin->manifest.name, " is not whole yet: ", problem));
  }
  co_return Done{};
}

Task<Done> Rounds::tend_pins(Job& job) {
  is_tending_ = true;
  std::function<void()> work = [&shelf = services_.pins] { shelf.tend(); };
  Task<std::string> tending = pins::on_disk(job, services_.pins, std::move(work));
  const std::string problem = co_await tending;
  if (!problem.empty() && services_.pins.is_open() && complaints_.allows(job.loop().now()))
    log::warning("pins: " + problem);
  is_tending_ = false;
  co_return Done{};
}

}  // namespace proxy::upkeep
