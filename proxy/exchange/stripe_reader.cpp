#include "proxy/exchange/stripe_reader.hpp"

#include "proxy/exchange/stripe_lane.hpp"

namespace proxy::exchange {
namespace {

using cluster::Schedule;

// Readers tell nobody when they move on.
constexpr Duration kReaderLookPeriod = Milliseconds(50);

class StripeReader final : public Job {
 public:
  explicit StripeReader(std::shared_ptr<StripePlan> plan)
      : Job(plan->download->services.loop),
        plan_(std::move(plan)),
        download_(*plan_->download),
        body_(*download_.entry->body) {}
  ~StripeReader() override { cancel(); }

  void launch() {
    download_.services.jobs.push_back(*this);
    start(run());
  }

 private:
  Task<Done> run() {
    Waiter waiter(*this, plan_->on_change);
    while (!waiter.holds([this] { return !fill_lanes(); }))
      co_await wait(next_multiple(loop().now(), kReaderLookPeriod));
    co_return Done{};
  }

  // False once there is no more to ask for.
  bool fill_lanes() {
    Schedule& schedule = plan_->schedule;
    const std::uint64_t size = plan_->stripe_bytes;
    const std::uint64_t frontier = std::min(plan_->end, schedule.end() * size);
    if (download_.keeps_its_range || (frontier == plan_->end && schedule.is_empty())) return false;
    // What cannot be stored waits in memory.
    const std::uint64_t window = body_.is_passing() ? Schedule::kLanes : schedule.window();
    const std::uint64_t wanted = std::min(plan_->end, body_.wanted_until(frontier, window * size));
    plan_->is_deserted = wanted == 0 || download_.state == Download::State::GivenUp || !body_.has_ranges();
    if (plan_->is_deserted) return false;
    schedule.extend((wanted + size - 1) / size);
    // Other downloads of this body count too.
    while (plan_->has_begun && body_.filler_count() < Schedule::kLanes) {
      const auto turn = schedule.next();
      if (!turn) break;
      auto claim = std::make_unique<cache::Claim>(download_.entry->body, kStripePace);
      if (claim->take_next_gap(turn->stripe * size, plan_->end_of(turn->stripe))) {
        start_stripe_lane(plan_, std::move(claim), turn);
      } else {
        schedule.finish(*turn);
      }
    }
    return true;
  }

  void on_done() override { delete this; }

  std::shared_ptr<StripePlan> plan_;
  Download& download_;
  cache::Body& body_;
};

}  // namespace

void read_in_stripes(const std::shared_ptr<Download>& download, cluster::RosterPtr roster,
                     cache::ClaimPtr claim) {
  const auto plan = std::make_shared<StripePlan>(download, std::move(roster), claim->position());
  download->plan = plan;
  (new StripeReader(plan))->launch();
  start_stripe_lane(plan, std::move(claim), std::nullopt);
}

bool hurry_stripe(const Download& download, cache::ClaimPtr& claim) {
  const std::shared_ptr<StripePlan> plan = download.plan.lock();
  if (!plan || plan->is_deserted || !download.entry->body->has_ranges()) return false;
  start_stripe_lane(plan, std::move(claim), std::nullopt);
  return true;
}

}  // namespace proxy::exchange
