#include "proxy/cache/index.hpp"

namespace proxy::cache {

EntryPtr Slot::match(const http::Request& request) const {
  const auto found =
      std::ranges::find_if(variants, [&request](const EntryPtr& entry) { return entry->matches(request); });
  return found == variants.end() ? nullptr : *found;
}

void Slot::put(const http::Request& request, EntryPtr entry) {
  unshared = turned_away = false;
  std::erase_if(variants, [&request](const EntryPtr& older) { return older->matches(request); });
  if (variants.size() == kVariantsMax) variants.pop_back();
  variants.insert(variants.begin(), std::move(entry));
}

bool Slot::in_use() const {
  return std::ranges::any_of(variants, [](const EntryPtr& entry) { return entry.use_count() > 1; });
}

std::size_t Slot::memory_bytes() const {
  std::size_t total = charge.bytes();
  for (const EntryPtr& entry : variants) total += entry->charge.bytes() + entry->body->memory_bytes();
  return total;
}

Slot& Index::add(Bytes key, Charge charge) {
  auto slot = std::make_unique<Slot>();
  slot->key = key;
  slot->charge = std::move(charge);
  const Bytes stored_key = slot->key;
  return *slots_.emplace(stored_key, std::move(slot)).first->second;
}

}  // namespace proxy::cache
