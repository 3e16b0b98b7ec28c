#include "proxy/store/claim.hpp"

namespace proxy::store {
namespace {
// Leaving a reply wastes what is in flight and the connection, so a held run shorter than this is read past.
constexpr std::uint64_t kSkippedBytesMax = std::uint64_t{2} << 20;
constexpr std::uint64_t kChunkBytesMax = std::uint64_t{1} << 30;
}  // namespace

Pace Pace::of(double bytes_per_second, Duration round_trip) {
  const auto bytes_in = [&](int round_trips) {
    const std::chrono::duration<double> time = std::clamp<Duration>(
        round_trips * round_trip, std::chrono::milliseconds(250), std::chrono::seconds(4));
    return static_cast<std::uint64_t>(bytes_per_second * time.count());
  };
  return {std::max(bytes_in(2), kHorizonBytesMin),
          std::clamp<std::uint64_t>(bytes_in(20), disk::kBlockBytes, kChunkBytesMax)};
}

Claim::Claim(std::shared_ptr<Body> body, Source furthest, Pace pace)
    : body_(std::move(body)), furthest_(furthest), pace_(pace) {
  lease_.horizon = pace.horizon;
  const std::scoped_lock lock(body_->mutex_);
  body_->leases_.push_back(lease_);
}

Claim::~Claim() {
  {
    const std::scoped_lock lock(body_->mutex_);
    lease_.hook.unlink();
    body_->on_user_left();
  }
  if (lease_.reach > 0) body_->progress.notify();
}

void Claim::move_to(std::uint64_t position) {
  lease_.position = position;
  lease_.end = std::max(lease_.end, position + std::min(lease_.reach - position, pace_.chunk));
}

void Claim::take(std::uint64_t first, std::uint64_t reach) {
  {
    const std::scoped_lock lock(body_->mutex_);
    lease_.end = lease_.reach == reach ? lease_.end : first;
    lease_.reach = reach;
    lease_.has_reply = true;
    move_to(first);
  }
  body_->progress.notify();
}

void Claim::lease_gap(std::uint64_t first, std::uint64_t end) {
  end = std::min<std::uint64_t>(end, body_->length_);
  if (body_->has_ranges()) {
    // Up to a block's edge, so that extents on the disk are whole blocks.
    const std::uint64_t chunk_end =
        (first + pace_.chunk + disk::kBlockBytes - 1) / disk::kBlockBytes * disk::kBlockBytes;
    end = std::min({end, chunk_end, body_->segments_.next_start(first)});
    for (const Body::Lease& other : body_->leases_) {
      if (heeds(other) && other.position > first && other.position < other.reach)
        end = std::min(end, other.position);
    }
  }
  lease_.position = first;
  lease_.end = lease_.reach = end;
  lease_.has_reply = lease_.is_needed = false;
}

bool Claim::take_gap_at(std::uint64_t position, std::uint64_t end) {
  const std::scoped_lock lock(body_->mutex_);
  if (body_->segments_.at(position) != nullptr || body_->is_coming(position, furthest_)) return false;
  lease_gap(position, end);
  return true;
}

std::uint64_t Claim::next_unclaimed(std::uint64_t position, std::uint64_t most) {
  for (std::uint64_t before = kNoEnd; position < most && position != std::exchange(before, position);) {
    position = body_->segments_.next_gap(position, most);
    for (const Body::Lease& other : body_->leases_) {
      const std::uint64_t end = body_->has_ranges() ? other.end : other.reach;
      if (heeds(other) && other.position <= position) position = std::max(position, end);
    }
  }
  return std::min(position, most);
}

bool Claim::take_next_gap(std::uint64_t first, std::uint64_t end) {
  {
    const std::scoped_lock lock(body_->mutex_);
    end = std::min<std::uint64_t>(end, body_->length_);
    first = next_unclaimed(first, end);
    if (first == end) return false;
    lease_gap(first, end);
  }
  body_->progress.notify();
  return true;
}

bool Claim::has_gap(std::uint64_t first, std::uint64_t end) {
  const std::scoped_lock lock(body_->mutex_);
  return next_unclaimed(first, end) < end;
}

void Claim::release() {
  {
    const std::scoped_lock lock(body_->mutex_);
    if (lease_.reach == 0) return;
    lease_.end = lease_.reach = 0;
    lease_.is_needed = false;
  }
  body_->progress.notify();
}

void Claim::set_pace(Pace pace) {
  const std::scoped_lock lock(body_->mutex_);
  pace_ = pace;
  lease_.horizon = pace.horizon;
}

bool Claim::set_source(Source source) {
  const std::scoped_lock lock(body_->mutex_);
  const std::uint64_t position = lease_.position;
  const auto came_first = [&](const Body::Lease& other) {
    return heeds(other) && other.source <= source && position < other.end &&
           body_->brings_soon(other, position);
  };
  if (source < lease_.source && !lease_.is_parked &&
      (body_->segments_.at(position) != nullptr || std::ranges::any_of(body_->leases_, came_first)))
    return false;
  lease_.source = source;
  return true;
}

bool Claim::reach_over_gaps(std::uint64_t end) {
  const std::scoped_lock lock(body_->mutex_);
  if (body_->segments_.next_gap(lease_.reach, end) == end) return false;
  lease_.reach = end;
  return true;
}

bool Claim::park() {
  {
    const std::scoped_lock lock(body_->mutex_);
    if (lease_.is_needed || body_->segments_.next_gap(lease_.position, lease_.reach) == lease_.reach)
      return false;
    lease_.is_parked = true;
  }
  body_->progress.notify();
  return true;
}

bool Claim::take_parked(std::uint64_t first, std::uint64_t reach, TimePoint now, Duration stands_in_for) {
  const std::scoped_lock lock(body_->mutex_);
  const auto stands_in = [&](const Body::Lease& other) {
    return other.reach == reach && now < other.stands_in_until;
  };
  if (std::ranges::any_of(body_->leases_, stands_in)) return false;
  lease_.position = lease_.end = first;
  lease_.reach = reach;
  lease_.stands_in_until = now + stands_in_for;
  return lease_.is_parked = true;
}

bool Claim::call_on_nearest(std::uint64_t position, bool in_our_stead) {
  Body::Lease* nearest = nullptr;
  for (Body::Lease& other : body_->leases_) {
    const bool will_come = other.position <= position && position < other.reach;
    const bool will_do = !in_our_stead || (other.has_reply && other.reach >= lease_.reach);
    if (&other != &lease_ && other.source == Source::Origin && will_come && will_do &&
        (nearest == nullptr || other.position > nearest->position))
      nearest = &other;
  }
  if (nearest == nullptr) return false;
  nearest->is_needed = true;
  if (std::exchange(nearest->is_parked, false)) body_->room.notify();
  return true;
}

bool Claim::call_on_others(std::uint64_t position) {
  const std::scoped_lock lock(body_->mutex_);
  return call_on_nearest(position);
}

bool Claim::call_on_others_or_take(std::uint64_t first, std::uint64_t reach) {
  const std::scoped_lock lock(body_->mutex_);
  if (call_on_nearest(lease_.position)) return true;
  lease_.source = Source::Origin;
  lease_.position = std::min(lease_.position, first);
  lease_.end = lease_.reach = std::max(lease_.reach, reach);
  return false;
}

bool Claim::give_way() {
  {
    const std::scoped_lock lock(body_->mutex_);
    if (!call_on_nearest(lease_.position, true)) return false;
    lease_.end = lease_.reach = 0;
    lease_.is_needed = false;
  }
  body_->progress.notify();
  return true;
}

bool Claim::is_parked() {
  const std::scoped_lock lock(body_->mutex_);
  return lease_.is_parked;
}

// For a reply that is needed: all that it could add is held, or on its way in another such.
bool Claim::is_outdone() const {
  const std::uint64_t gap = body_->segments_.next_gap(lease_.position, lease_.reach);
  return gap == lease_.reach || std::ranges::any_of(body_->leases_, [&](const Body::Lease& other) {
           return other.is_needed && other.position > lease_.position && other.position <= gap &&
                  other.reach >= lease_.reach;
         });
}

Claim::Ahead Claim::look_ahead() {
  const std::scoped_lock lock(body_->mutex_);
  const std::uint64_t position = lease_.position;
  const std::uint64_t left = lease_.reach - position;
  const Segment* held = body_->segments_.at(position);
  if (held == nullptr) return {.free = std::min(left, body_->segments_.next_start(position) - position)};
  const std::uint64_t enough = std::min({left, pace_.horizon, kSkippedBytesMax});
  const bool is_covered =
      lease_.is_needed ? is_outdone() : next_unclaimed(position, position + enough) == position + enough;
  const bool may_stop = (body_->has_ranges() && left > Pace::kHorizonBytesMin) ||
                        (left > 0 && body_->segments_.bytes() == body_->length_);
  return {.held = std::min(left, held->end - position), .overtaken = may_stop && is_covered};
}

void Claim::skip(std::uint64_t count) {
  const std::scoped_lock lock(body_->mutex_);
  move_to(lease_.position + count);
}

bool Claim::commit(const Segment& segment, std::uint64_t count) {
  bool whole = false;
  {
    const std::scoped_lock lock(body_->mutex_);
    whole = !body_->is_settled() && body_->segments_.put(segment) == segment.end;
    body_->unread_bytes_[is_from_member ? 0 : 1] += count;
    body_->settle_if_whole();
    move_to(segment.end);
  }
  body_->progress.notify();
  return whole;
}

bool Claim::is_released(std::uint64_t first, bool leave_laggards) {
  const std::scoped_lock lock(body_->mutex_);
  Segments& segments = body_->segments_;
  const Segment* segment = segments.at(first);
  if (segment == nullptr || segment->place != Segment::Transient || body_->is_settled()) return true;
  if (!body_->passing_) return false;
  bool wanted = false;
  std::uint64_t slowest = kNoEnd;
  for (const Body::Want& want : body_->wants_) {
    wanted |= want.position < segment->end && want.end > first;
    slowest = std::min(slowest, want.position);
  }
  if (wanted && !(leave_laggards && body_->has_ranges() && has_starved_reader())) return false;
  segments.erase(segment->first);
  segments.erase_before(slowest);
  return true;
}

bool Claim::has_starved_reader() const {
  return std::ranges::any_of(body_->wants_, [this](const Body::Want& want) {
    return want.position < want.end && body_->brings_soon(lease_, want.position);
  });
}

bool Claim::starves_a_reader() {
  const std::scoped_lock lock(body_->mutex_);
  return has_starved_reader();
}

bool Claim::is_wanted() {
  const std::scoped_lock lock(body_->mutex_);
  if (lease_.is_parked || lease_.is_needed) return !body_->wants_.empty();
  return has_starved_reader() || std::ranges::any_of(body_->wants_, [this](const Body::Want& want) {
           return want.position <= lease_.position && want.end > lease_.position;
         });
}

}  // namespace proxy::store
