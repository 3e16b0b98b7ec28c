#include "proxy/store/body.hpp"

#include "proxy/store/body_file.hpp"

namespace proxy::store {

Body::Body(ObjectKey key, Bytes trailers)
    : key_(std::move(key)),
      trailers_(trailers),
      length_(key_.version.length.value_or(kNoEnd)),
      settled_(length_ == 0),
      resumable_(!validator().empty()) {}

Body::~Body() { delete file(); }

bool Body::is_whole() { return is_settled() || length() == held_bytes(); }

std::uint64_t Body::held_bytes() {
  const std::scoped_lock lock(mutex_);
  return segments_.bytes();
}

std::size_t Body::filler_count(Source source) {
  const std::scoped_lock lock(mutex_);
  return std::ranges::count(leases_, source, &Lease::source);
}

std::uint64_t Body::wanted_until(std::uint64_t position, std::uint64_t window) {
  const std::scoped_lock lock(mutex_);
  std::uint64_t until = 0;
  for (const Want& want : wants_) {
    if (want.position <= position && position <= want.end)
      until = std::max(until, std::min(want.position + window, want.end));
  }
  return until;
}

std::uint64_t Body::first_awaited(std::uint64_t first, std::uint64_t most) {
  const std::scoped_lock lock(mutex_);
  std::uint64_t slowest = most;
  for (const Want& want : wants_) {
    const std::uint64_t position = std::max(want.position, first);
    if (position < want.end) slowest = std::min(slowest, position);
  }
  return segments_.next_gap(slowest, most);
}

std::string Body::content() {
  std::string content;
  for (const auto& [first, segment] : segments_) content.append(segment.piece->data(), segment.end - first);
  return content;
}

void Body::pay(Charge charge) {
  const std::scoped_lock lock(mutex_);
  charge_.absorb(std::move(charge));
}

void Body::set_length(std::uint64_t length, Bytes trailers) {
  {
    const std::scoped_lock lock(mutex_);
    if (length_ != kNoEnd) return;
    trailers_ = trailers;
    length_.store(length, std::memory_order_release);
    settle_if_whole();
  }
  progress.notify();
}

void Body::add(const Segment& segment) {
  const std::scoped_lock lock(mutex_);
  segments_.put(segment);
  settle_if_whole();
}

void Body::settle_if_whole() {
  if (segments_.bytes() == length_ && file() == nullptr && !passing_)
    settled_.store(true, std::memory_order_release);
}

void Body::note_ranges_ignored() {
  ranges_ignored_ = true;
  progress.notify();
}

void Body::start_passing() {
  if (is_settled()) return;
  passing_ = true;
  room.notify();
}

void Body::spoil() {
  start_passing();
  resumable_ = false;
  progress.notify();
}

std::array<std::uint64_t, 2> Body::take_unread(std::uint64_t bytes) {
  std::array<std::uint64_t, 2> taken{};
  for (std::size_t source = 0; source < taken.size(); ++source) {
    std::uint64_t unread = unread_bytes_[source].load(std::memory_order_relaxed);
    while (unread > 0 &&
           !unread_bytes_[source].compare_exchange_weak(unread, unread - std::min(unread, bytes))) {
    }
    bytes -= taken[source] = std::min(unread, bytes);
  }
  return taken;
}

bool Body::brings_soon(const Lease& lease, std::uint64_t position) const {
  return !lease.is_parked && position >= lease.position && position < lease.reach &&
         (!has_ranges() || position - lease.position <= lease.horizon);
}

bool Body::is_coming(std::uint64_t position, Source furthest) const {
  return std::ranges::any_of(
      leases_, [&](const Lease& lease) { return lease.source <= furthest && brings_soon(lease, position); });
}

void Body::on_user_left() {
  if (file() == nullptr) return;
  file()->drop_unwanted_pieces();
  if (!is_in_use()) file()->rest();
}

}  // namespace proxy::store
