#include "proxy/cache/store.hpp"

namespace proxy::cache {
namespace {
constexpr std::size_t kVariantsMax = 16;
// The allocator's headers and the table's own room, for each URL.
constexpr std::size_t kSlotOverheadBytes = 256;
}  // namespace

Store::Lead::~Lead() {
  {
    const std::scoped_lock lock(store_.mutex_);
    if (Slot* slot = store_.find_slot(key_); slot != nullptr && slot->fetch == fetch_) {
      slot->fetch.reset();
      if (slot->variants.empty() && !slot->unshared) store_.erase(*slot);
    }
  }
  fetch_->settled = true;
  fetch_->beacon.signal();
}

EntryPtr Store::Slot::match(const http::Request& request) const {
  const auto found =
      std::ranges::find_if(variants, [&request](const EntryPtr& entry) { return entry->matches(request); });
  return found == variants.end() ? nullptr : *found;
}

Store::Slot* Store::find_slot(Bytes key) {
  const auto found = slots_.find(key);
  return found == slots_.end() ? nullptr : found->second.get();
}

Store::Slot* Store::make_slot(Bytes key) {
  if (Slot* slot = find_slot(key)) return slot;
  Charge paid = charge_locked(sizeof(Slot) + kSlotOverheadBytes + key.size());
  if (!paid) return nullptr;
  auto slot = std::make_unique<Slot>();
  slot->key = key;
  slot->charge = std::move(paid);
  probation_.push_back(*slot);
  const Bytes stored_key = slot->key;
  return slots_.emplace(stored_key, std::move(slot)).first->second.get();
}

void Store::erase(Slot& slot) {
  if (slot.is_protected) --protected_count_;
  slots_.erase(slots_.find(Bytes(slot.key)));
}

Store::Found Store::find(const http::Request& request) {
  const std::scoped_lock lock(mutex_);
  Slot* slot = find_slot(request.url.key);
  if (slot == nullptr) return {};
  slot->asked_again = true;
  return {slot->match(request), slot->unshared};
}

Store::Turn Store::take_turn(const http::Request& request, const Entry* seen) {
  const std::scoped_lock lock(mutex_);
  Slot* slot = make_slot(request.url.key);
  if (slot == nullptr || slot->unshared) return {};
  if (slot->match(request).get() != seen) return {.changed = true};
  if (slot->fetch) return {.wait_for = slot->fetch};
  slot->fetch = std::make_shared<Fetch>();
  return {.lead = std::make_unique<Lead>(*this, slot->key, slot->fetch)};
}

bool Store::insert(const http::Request& request, const std::shared_ptr<Entry>& entry) {
  const std::scoped_lock lock(mutex_);
  entry->charge = charge_locked(entry->memory_bytes());
  Slot* slot = entry->charge ? make_slot(request.url.key) : nullptr;
  if (slot == nullptr) return false;
  slot->unshared = false;
  std::erase_if(slot->variants, [&request](const EntryPtr& older) { return older->matches(request); });
  if (slot->variants.size() == kVariantsMax) slot->variants.pop_back();
  slot->variants.insert(slot->variants.begin(), entry);
  return true;
}

void Store::mark_unshared(Bytes key) {
  const std::scoped_lock lock(mutex_);
  if (Slot* slot = make_slot(key)) slot->unshared = true;
}

bool Store::remove(Bytes key, const Body* body) {
  const std::scoped_lock lock(mutex_);
  Slot* slot = find_slot(key);
  if (slot == nullptr) return false;
  const auto removed = std::erase_if(
      slot->variants, [body](const EntryPtr& entry) { return body == nullptr || entry->body.get() == body; });
  if (slot->variants.empty() && !slot->fetch && !slot->unshared) erase(*slot);
  return removed > 0;
}

Charge Store::charge(std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  return charge_locked(bytes);
}

Charge Store::charge_locked(std::size_t bytes) {
  if (bytes > budget_.limit()) return {};
  while (!budget_.reserve(bytes)) {
    if (!evict_one()) return {};
  }
  return {budget_, bytes};
}

bool Store::evict_one() {
  while (!slots_.empty()) {
    // Probation keeps a tenth of the URLs, so that a new favourite has time to prove itself.
    const bool from_probation = !probation_.empty() && protected_count_ * 10 <= slots_.size() * 9;
    Slot& slot = *(from_probation || protected_.empty() ? probation_ : protected_).dequeue();
    if (!std::exchange(slot.asked_again, false)) {
      if (!slot.variants.empty()) ++evictions_;
      erase(slot);
      return true;
    }
    if (!std::exchange(slot.is_protected, true)) ++protected_count_;
    protected_.push_back(slot);
  }
  return false;
}

void Store::set_limit(std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  budget_.set_limit(bytes);
  while (budget_.used() > bytes && evict_one()) {
  }
}

Store::Usage Store::usage() {
  const std::scoped_lock lock(mutex_);
  return {budget_.used(), slots_.size(), evictions_};
}

}  // namespace proxy::cache
