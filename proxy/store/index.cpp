#include "proxy/store/index.hpp"

#include "proxy/store/body.hpp"

namespace proxy::store {

EntryPtr Slot::match(const http::Request& request) const {
  const auto found =
      std::ranges::find_if(variants, [&request](const EntryPtr& entry) { return entry->matches(request); });
  return found == variants.end() ? nullptr : *found;
}

EntryPtr Slot::with_version(Bytes id) const {
  const auto found = std::ranges::find_if(variants, [id](const EntryPtr& entry) {
    return !id.empty() && entry->body->key().version.id == id && !entry->body->is_passing();
  });
  return found == variants.end() ? nullptr : *found;
}

std::vector<EntryPtr> Slot::put(const http::Request* request, EntryPtr entry) {
  unshared = unshared && request == nullptr;
  turned_away = false;
  std::vector<EntryPtr> replaced;
  std::erase_if(variants, [&](const EntryPtr& older) {
    if (older->body == entry->body || (request != nullptr && older->matches(*request)))
      replaced.push_back(older);
    return !replaced.empty() && replaced.back() == older;
  });
  if (variants.size() == kVariantsMax) variants.pop_back();
  variants.insert(variants.begin(), std::move(entry));
  return replaced;
}

bool Slot::in_use() const {
  return std::ranges::any_of(
      variants, [](const EntryPtr& entry) { return entry.use_count() > 1 || entry->body.use_count() > 1; });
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
  const auto locked = lock(*slot);
  ++size_;
  return *shard_of(key).table.emplace(stored_key, std::move(slot)).first->second;
}

Slot* Index::find(Bytes key) {
  const Table& table = shard_of(key).table;
  const auto found = table.find(key);
  return found == table.end() ? nullptr : found->second.get();
}

void Index::erase(Slot& slot) {
  Table& table = shard_of(slot.key).table;
  const auto locked = lock(slot);
  --size_;
  table.erase(table.find(Bytes(slot.key)));
}

std::vector<Slot*> Index::with_prefix(Bytes prefix) {
  std::vector<Slot*> found;
  for (const auto& shard : shards_) {
    for (const auto& [key, slot] : shard.table) {
      if (key.starts_with(prefix)) found.push_back(slot.get());
    }
  }
  return found;
}

}  // namespace proxy::store
