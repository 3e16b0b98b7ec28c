#include "proxy/cache/store.hpp"

namespace proxy::cache {

Store::Found Store::find(const http::Request& request) {
  const std::scoped_lock lock(mutex_);
  Found found{.ticket = index_.ticket()};
  if (Slot* slot = index_.find(request.url.key)) {
    found.entry = slot->match(request);
    found.unshared = slot->unshared;
    if (found.entry) eviction_.on_hit(*slot);
  }
  return found;
}

Charge Store::make_room(Bytes key, std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  Charge paid = charge(key, bytes);
  if (Slot* slot = paid ? index_.find(key) : find_or_add(key)) {
    slot->turned_away |= !paid;
    recount(*slot);
  }
  return paid;
}

bool Store::insert(const http::Request& request, const std::shared_ptr<Entry>& entry, Ticket ticket) {
  const Bytes key = request.url.key;
  const std::scoped_lock lock(mutex_);
  if (index_.invalidated_since(key, ticket)) return false;
  entry->charge = charge(key, entry->memory_bytes());
  Slot* slot = entry->charge ? find_or_add(key) : nullptr;
  if (slot == nullptr) return false;
  slot->put(request, entry);
  recount(*slot);
  return true;
}

void Store::mark_unshared(Bytes key) {
  const std::scoped_lock lock(mutex_);
  if (Slot* slot = find_or_add(key)) slot->unshared = true;
}

void Store::remove(Bytes key, const Body& body) {
  const std::scoped_lock lock(mutex_);
  Slot* slot = index_.find(key);
  if (slot == nullptr) return;
  std::erase_if(slot->variants, [&body](const EntryPtr& entry) { return entry->body.get() == &body; });
  recount(*slot);
}

bool Store::invalidate(Bytes key) {
  fills.forget(key);
  const std::scoped_lock lock(mutex_);
  index_.note_invalidation(key);
  Slot* slot = index_.find(key);
  if (slot == nullptr || slot->variants.empty()) return false;
  slot->variants.clear();
  recount(*slot);
  return true;
}

void Store::set_limit(std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  budget_.set_limit(bytes);
  const std::size_t excess = std::min(eviction_.bytes(), budget_.used() - std::min(budget_.used(), bytes));
  evict({excess, bytes, true, [](const Eviction::Item&) { return false; }});
}

Store::Usage Store::usage() {
  const std::scoped_lock lock(mutex_);
  return {budget_.used(), index_.size(), evictions_};
}

Slot* Store::find_or_add(Bytes key) {
  if (Slot* slot = index_.find(key)) return slot;
  Charge paid = charge(key, Slot::overhead_bytes(key));
  if (!paid) return nullptr;
  Slot& slot = index_.add(key, std::move(paid));
  slot.bytes = slot.memory_bytes();
  eviction_.add(slot);
  return &slot;
}

void Store::recount(Slot& slot) {
  const std::size_t bytes = slot.memory_bytes();
  note_freed(slot.bytes - std::min(slot.bytes, bytes));
  eviction_.resize(slot, bytes);
  if (!slot.says_nothing()) return;
  eviction_.remove(slot);
  index_.erase(slot);
}

Charge Store::charge(Bytes key, std::size_t bytes) {
  if (bytes > budget_.limit()) return {};
  while (!budget_.reserve(bytes)) {
    const Slot* own = index_.find(key);
    const auto in_use = [own](const Eviction::Item& item) {
      return &item == own || static_cast<const Slot&>(item).in_use();
    };
    // Readers on other threads give bytes back at any time.
    const std::size_t wanted = std::max(budget_.used() + bytes, budget_.limit() + 1);
    const bool proven = own != nullptr && (own->is_protected || own->turned_away);
    if (!evict({wanted - budget_.limit(), budget_.limit(), proven, in_use})) return {};
  }
  return {budget_, bytes};
}

bool Store::evict(const Eviction::Need& need) {
  const auto victims = eviction_.choose(need);
  for (Eviction::Item* victim : victims) {
    Slot& slot = static_cast<Slot&>(*victim);
    if (!slot.variants.empty()) ++evictions_;
    const std::size_t bytes = slot.bytes;
    eviction_.remove(slot);
    index_.erase(slot);
    note_freed(bytes);
  }
  return !victims.empty();
}

void Store::note_freed(std::size_t bytes) {
  constexpr std::size_t kWorthTelling = std::size_t{1} << 20;
  freed_bytes_ += bytes;
  if (freed_bytes_ < std::max(budget_.limit() / 16, kWorthTelling)) return;
  freed_bytes_ = 0;
  if (on_much_freed) on_much_freed();
}

}  // namespace proxy::cache
