#include "proxy/cluster/schedule.hpp"

namespace proxy::cluster {
namespace {
constexpr std::size_t kLanesInOrder = 4;
constexpr std::size_t kOwnersKeptBusy = 24;
}  // namespace

Schedule::Schedule(const Placement& placement, std::uint64_t first_stripe, std::uint64_t seed)
    : placement_(placement), busy_(placement.member_count()), end_(first_stripe), random_(seed) {}

void Schedule::extend(std::uint64_t end) {
  for (; end_ < end; ++end_)
    waiting_.push_back({end_, relays_ != nullptr ? relays_->relay(end_) : placement_.owner(end_)});
}

void Schedule::use(const Relays& relays) {
  relays_ = &relays;
  for (Turn& turn : waiting_) turn.owner = relays.relay(turn.stripe);
}

std::optional<Schedule::Turn> Schedule::next() {
  if (waiting_.empty()) return std::nullopt;
  // Two, so that an owner does not wait between requests. A small group uses all its lanes too, or the large
  // ones would crowd it out of the links that they share.
  const std::size_t turns_max = std::max<std::size_t>(
      2, relays_ != nullptr ? kLanesAtRelays / relays_->count() : kLanes / 2 / busy_.size());
  // With more owners than one reader can keep busy, readers must choose different ones.
  const bool scatters = relays_ == nullptr && busy_.size() > kOwnersKeptBusy && in_order_ >= kLanesInOrder;
  const std::size_t start = scatters ? random_() % waiting_.size() : 0;
  for (std::size_t step = 0; step < waiting_.size(); ++step) {
    const auto place = waiting_.begin() + static_cast<std::ptrdiff_t>((start + step) % waiting_.size());
    if (busy_[place->owner] >= turns_max) continue;
    const Turn turn{place->stripe, place->owner, scatters};
    waiting_.erase(place);
    ++busy_[turn.owner];
    in_order_ += scatters ? 0 : 1;
    return turn;
  }
  return std::nullopt;
}

void Schedule::finish(const Turn& turn) {
  --busy_[turn.owner];
  in_order_ -= turn.scattered ? 0 : 1;
}

}  // namespace proxy::cluster
