#include "proxy/cache/claim.hpp"

namespace proxy::cache {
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

Claim::Claim(std::shared_ptr<Body> body, Pace pace) : body_(std::move(body)), pace_(pace) {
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
      if (&other != &lease_ && other.position > first && other.position < other.reach)
        end = std::min(end, other.position);
    }
  }
  lease_.position = first;
  lease_.end = lease_.reach = end;
}

bool Claim::take_gap_at(std::uint64_t position, std::uint64_t end) {
  const std::scoped_lock lock(body_->mutex_);
  if (body_->segments_.at(position) != nullptr || body_->is_coming(position)) return false;
  lease_gap(position, end);
  return true;
}

std::uint64_t Claim::next_unclaimed(std::uint64_t position, std::uint64_t most) {
  for (std::uint64_t before = kNoEnd; position < most && position != std::exchange(before, position);) {
    position = body_->segments_.next_gap(position, most);
    for (const Body::Lease& other : body_->leases_) {
      const std::uint64_t end = body_->has_ranges() ? other.end : other.reach;
      if (&other != &lease_ && other.position <= position) position = std::max(position, end);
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

void Claim::set_pace(Pace pace) {
  const std::scoped_lock lock(body_->mutex_);
  pace_ = pace;
  lease_.horizon = pace.horizon;
}

Claim::Ahead Claim::look_ahead() {
  const std::scoped_lock lock(body_->mutex_);
  const std::uint64_t position = lease_.position;
  const std::uint64_t left = lease_.reach - position;
  const Segment* held = body_->segments_.at(position);
  if (held == nullptr) return {.free = std::min(left, body_->segments_.next_start(position) - position)};
  const std::uint64_t enough = std::min({left, pace_.horizon, kSkippedBytesMax});
  const bool is_covered = next_unclaimed(position, position + enough) == position + enough;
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
    body_->unread_bytes_ += count;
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
  return has_starved_reader() || std::ranges::any_of(body_->wants_, [this](const Body::Want& want) {
           return want.position <= lease_.position && want.end > lease_.position;
         });
}

bool Claim::has_rival_for(std::uint64_t position) {
  const std::scoped_lock lock(body_->mutex_);
  return std::ranges::any_of(body_->leases_, [&](const Body::Lease& other) {
    return &other != &lease_ && other.position < position && other.reach == body_->length_;
  });
}

}  // namespace proxy::cache
