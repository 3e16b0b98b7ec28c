#include "proxy/permission/grants.hpp"

#include "proxy/store/body.hpp"

namespace proxy::permission {

Grant Grants::find(const std::string& key, TimePoint arrived, bool takes_older, TimePoint now) {
  const std::scoped_lock lock(mutex_);
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return {};
  const Grant& grant = found->second;
  return grant.asked_at > arrived || (takes_older && now < grant.until) ? grant : Grant{};
}

void Grants::add(const std::string& key, Grant grant, TimePoint now) {
  constexpr std::size_t kOverheadBytes = 768;
  constexpr auto kTimeForWaiters = std::chrono::seconds(1);
  const std::size_t body_bytes =
      grant.head->body && grant.head->body->is_settled() ? grant.head->body->held_bytes() : 0;
  const std::scoped_lock lock(mutex_);
  oldest_first_.push_back({key, grant.asked_at, std::max(grant.until, now + kTimeForWaiters),
                           grant.head->memory_bytes() + body_bytes + kOverheadBytes});
  bytes_ += oldest_first_.back().bytes;
  by_key_[key] = std::move(grant);
  while (!oldest_first_.empty() && (oldest_first_.front().kept_until <= now || bytes_ > kBytesMax)) {
    const Added& oldest = oldest_first_.front();
    if (const auto found = by_key_.find(oldest.key);
        found != by_key_.end() && found->second.asked_at == oldest.asked_at)
      by_key_.erase(found);
    bytes_ -= oldest.bytes;
    oldest_first_.pop_front();
  }
}

bool Grants::pause(const std::string& quota, TimePoint until, TimePoint now) {
  constexpr std::size_t kPausesMax = 4096;
  const std::scoped_lock lock(mutex_);
  if (pauses_.size() >= kPausesMax) pauses_.clear();
  TimePoint& known = pauses_[quota];
  return std::exchange(known, std::max(known, until)) <= now;
}

TimePoint Grants::paused_until(const std::string& quota) {
  const std::scoped_lock lock(mutex_);
  const auto found = pauses_.find(quota);
  return found == pauses_.end() ? TimePoint{} : found->second;
}

}  // namespace proxy::permission
