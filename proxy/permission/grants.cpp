#include "proxy/permission/grants.hpp"

namespace proxy::permission {

Grant Grants::find(const std::string& key, TimePoint now) {
  const std::scoped_lock lock(mutex_);
  const auto found = by_key_.find(key);
  return found != by_key_.end() && now < found->second.until ? found->second : Grant{};
}

void Grants::add(const std::string& key, Grant grant, TimePoint now) {
  constexpr std::size_t kOverheadBytes = 768;
  if (grant.until <= now) return;
  const std::scoped_lock lock(mutex_);
  bytes_ +=
      oldest_first_.emplace_back(Added{key, grant.until, grant.head->memory_bytes() + kOverheadBytes}).bytes;
  by_key_[key] = std::move(grant);
  while (!oldest_first_.empty() && (oldest_first_.front().until <= now || bytes_ > kBytesMax)) {
    const Added& oldest = oldest_first_.front();
    if (const auto found = by_key_.find(oldest.key);
        found != by_key_.end() && found->second.until == oldest.until)
      by_key_.erase(found);
    bytes_ -= oldest.bytes;
    oldest_first_.pop_front();
  }
}

}  // namespace proxy::permission
