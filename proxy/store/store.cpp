#include "proxy/store/store.hpp"

#include "proxy/store/body_file.hpp"
#include "proxy/store/disk_tier.hpp"

namespace proxy::store {
namespace {

// With the allocator's headers, and the body's first segment.
std::size_t overhead_bytes(const Entry& entry) {
  const std::size_t file = entry.body->file() != nullptr ? sizeof(BodyFile) + 256 : 0;
  return entry.memory_bytes() + sizeof(Body) + entry.body->key().name.size() + sizeof(Piece) +
         Segments::kBytesEach + file;
}

void note_use(const Body& body, DiskTier::Use use) {
  if (DiskTier* tier = body.tier) tier->note_use(body.id, use);
}

void remove_from_disk(const Body& body) {
  if (DiskTier* tier = body.tier) tier->remove(body.id);
}

bool is_proven(const Slot* slot) { return slot != nullptr && (slot->is_protected || slot->turned_away); }

}  // namespace

Store::~Store() {
  for (const auto& tier : disks_) tier->disk.stop();
}

Store::Found Store::find(const http::Request& request, bool for_member) {
  Found found{.ticket = index_.ticket()};
  bool is_first_hit = false;
  index_.visit(request.key(), [&](Slot& slot) {
    found.entry = slot.match(request);
    found.unshared = slot.unshared;
    if (!found.entry) return;
    slot.hits.fetch_add(1, std::memory_order_relaxed);
    is_first_hit = !slot.note_hit();
  });
  if (is_first_hit) {
    const std::scoped_lock lock(mutex_);
    if (Slot* slot = index_.find(request.key())) eviction_.on_hit(*slot);
  }
  if (found.entry) note_use(*found.entry->body, for_member ? DiskTier::Use::ByMember : DiskTier::Use::Hit);
  return found;
}

EntryPtr Store::peek(const http::Request& request) {
  EntryPtr entry;
  index_.visit(request.key(), [&](const Slot& slot) { entry = slot.match(request); });
  return entry;
}

InquiryPtr Store::ask_disk(Bytes key) {
  if (disks_.empty()) return nullptr;
  const std::scoped_lock lock(mutex_);
  return disks_.look_up(key, index_.ticket());
}

EntryPtr Store::find_version(const ObjectKey& key) {
  const std::scoped_lock lock(mutex_);
  Slot* slot = index_.find(key.name);
  EntryPtr entry = slot != nullptr ? slot->with_version(key.version.id) : nullptr;
  if (entry) eviction_.on_hit(*slot);
  if (entry) note_use(*entry->body, DiskTier::Use::ByMember);
  return entry;
}

Store::Opened::Fate Store::fate_in_memory(const Opening& opening) {
  const std::size_t limit = budget_.limit();
  if (opening.bytes > std::min(opening.object_bytes_max, limit)) return Opened::TooLarge;
  const std::size_t free = limit - std::min(limit, budget_.used());
  if (opening.bytes <= free + eviction_.bytes_to_be_had(limit, is_proven(index_.find(opening.key.name))))
    return Opened::Kept;
  if (Slot* slot = find_or_add(opening.key.name)) slot->turned_away = true;
  return Opened::NotNow;
}

Store::Opened Store::open_or_create(Opening opening) {
  const rfc9111::Version& version = opening.key.version;
  const std::scoped_lock lock(mutex_);
  const Slot* slot = index_.find(opening.key.name);
  const EntryPtr held = slot != nullptr ? slot->with_version(version.id) : nullptr;
  Cursor cursor = held ? Cursor(*held->body, opening.furthest) : Cursor();
  if (cursor && !opening.head) return {.stored = {held, std::move(cursor)}};

  const std::uint64_t length = version.length.value_or(0);
  DiskTier* tier = cursor ? held->body->tier.load() : disks_.choose(opening.key.name, opening.bytes, length);
  const bool in_file = tier != nullptr && (!cursor || held->body->file() != nullptr) &&
                       length > std::min(disk::kInlineBytesMax, opening.object_bytes_max) &&
                       tier->would_take(opening.bytes, length);
  Opened opened{.fate = in_file ? Opened::Kept : fate_in_memory(opening)};
  const bool outgrows_its_file = !in_file && cursor && held->body->file() != nullptr;
  if (opened.fate == Opened::Kept &&
      (outgrows_its_file || index_.invalidated_since(opening.key.name, opening.ticket)))
    opened.fate = Opened::NotNow;

  const bool joins = cursor && opened.fate == Opened::Kept;
  const auto entry = opening.head ? opening.head : entry_without_head(version);
  entry->body = joins ? held->body : std::make_shared<Body>(std::move(opening.key));
  Body& body = *entry->body;
  if (!joins) cursor = Cursor(body, opening.furthest);
  if (!joins && in_file && opened.fate == Opened::Kept) tier->give_file(entry->body);
  if (opening.is_striped) body.is_striped = true;
  // The claim comes first, so that no other reader finds a gap.
  if (opening.arriving) {
    opened.claim = std::make_unique<Claim>(entry->body, opening.furthest);
    opened.claim->take(opening.arriving->first, opening.arriving->end.value_or(kNoEnd));
  }
  if (opened.fate == Opened::Kept && !put(opening.request, entry)) opened.fate = Opened::NotNow;
  if (opened.fate != Opened::Kept && !joins) body.start_passing();
  opened.stored = {entry, std::move(cursor)};
  return opened;
}

Charge Store::make_room(Body& body, std::size_t bytes) {
  const Bytes key = body.key().name;
  const std::scoped_lock lock(mutex_);
  Charge paid = charge(key, bytes);
  body.count_memory(paid.bytes());
  if (Slot* slot = paid ? index_.find(key) : find_or_add(key)) {
    slot->turned_away |= !paid;
    recount(*slot);
  }
  return paid;
}

bool Store::insert(const http::Request& request, const std::shared_ptr<Entry>& entry, Ticket ticket) {
  const std::scoped_lock lock(mutex_);
  return !index_.invalidated_since(request.key(), ticket) && !entry->body->is_passing() &&
         put(&request, entry);
}

bool Store::put(const http::Request* request, const std::shared_ptr<Entry>& entry) {
  const Bytes key = entry->body->key().name;
  entry->charge = charge(key, overhead_bytes(*entry));
  Slot* slot = entry->charge ? find_or_add(key) : nullptr;
  if (slot == nullptr) return false;
  for ([[maybe_unused]] const auto locked = index_.lock(*slot);
       const EntryPtr& older : slot->put(request, entry)) {
    if (older->body != entry->body) remove_from_disk(*older->body);
  }
  recount(*slot);
  save_to_disk(*entry);
  return true;
}

void Store::save_to_disk(const Entry& entry) {
  DiskTier* tier = entry.body->tier;
  if (tier == nullptr && entry.body->is_settled()) tier = disks_.choose(entry.body->key().name, 0, 0);
  if (tier != nullptr) tier->save(entry);
}

bool Store::adopt(const std::shared_ptr<Entry>& entry, Ticket ticket) {
  const Bytes key = entry->body->key().name;
  const std::scoped_lock lock(mutex_);
  if (index_.invalidated_since(key, ticket) || entry->body->is_passing()) return false;
  const Slot* known = index_.find(key);
  for (const EntryPtr& held : known != nullptr ? known->variants : std::vector<EntryPtr>()) {
    if (held->body->id != entry->body->id && held->variant.digest() != entry->variant.digest()) continue;
    if (held->body->tier == nullptr || held->body->tier == entry->body->tier) return false;
    // One of the two disks was away when the other took its place.
    const bool is_newer = entry->saved().born_ms > held->saved().born_ms;
    remove_from_disk(is_newer ? *held->body : *entry->body);
    if (!is_newer) return false;
    drop_variants(key, [&held](const Body& body) { return &body == held->body.get(); });
  }
  entry->charge = charge(key, overhead_bytes(*entry));
  const bool is_paid_for = entry->body->memory_bytes() > 0 || entry->body->held_bytes() == 0;
  if (Slot* slot = entry->charge && is_paid_for ? find_or_add(key) : nullptr) {
    if (const auto locked = index_.lock(*slot); slot->variants.size() < Slot::kVariantsMax)
      slot->variants.push_back(entry);
    recount(*slot);
  }
  return true;
}

void Store::mark_unshared(Bytes key) {
  const std::scoped_lock lock(mutex_);
  if (find_or_add(key) != nullptr) index_.visit(key, [](Slot& slot) { slot.unshared = true; });
}

const Entry* Store::entry_with(const Body& body) {
  const Slot* slot = index_.find(body.key().name);
  if (slot == nullptr) return nullptr;
  const auto found =
      std::ranges::find(slot->variants, &body, [](const EntryPtr& entry) { return entry->body.get(); });
  return found == slot->variants.end() ? nullptr : found->get();
}

bool Store::holds(const Body& body) {
  const std::scoped_lock lock(mutex_);
  return entry_with(body) != nullptr;
}

void Store::save(const Body& body) {
  if (disks_.empty()) return;
  const std::scoped_lock lock(mutex_);
  if (const Entry* entry = entry_with(body)) save_to_disk(*entry);
}

void Store::move_to_file(Body& body) {
  DiskTier* tier = disks_.choose(body.key().name, 0, 0);
  if (tier == nullptr) return;
  const std::scoped_lock lock(mutex_);
  const Entry* entry = entry_with(body);
  if (entry == nullptr) return;
  tier->give_file(entry->body);
  tier->save(*entry);
  body.file()->write_kept();
}

void Store::drop_variants(Bytes key, const std::function<bool(const Body&)>& chosen) {
  Slot* slot = index_.find(key);
  if (slot == nullptr) return;
  {
    const auto locked = index_.lock(*slot);
    std::erase_if(slot->variants, [&chosen](const EntryPtr& entry) { return chosen(*entry->body); });
  }
  recount(*slot);
}

void Store::let_pass(Body& body) {
  if (!body.has_ranges()) return remove(body);
  body.start_passing();
  const std::scoped_lock lock(mutex_);
  drop_variants(body.key().name, [&body](const Body& held) { return &held == &body; });
}

void Store::remove(Body& body) {
  body.start_passing();
  const std::scoped_lock lock(mutex_);
  remove_from_disk(body);
  drop_variants(body.key().name, [&body](const Body& held) { return &held == &body; });
}

void Store::remove_version(Bytes key, Bytes validator) {
  std::vector<EntryPtr> entries;
  index_.visit(key, [&entries](const Slot& slot) { entries = slot.variants; });
  for (const EntryPtr& entry : entries) {
    if (entry->body->validator() == validator) remove(*entry->body);
  }
}

void Store::forget(Bytes key, const DiskTier& tier, disk::ObjectId id) {
  const std::scoped_lock lock(mutex_);
  drop_variants(key, [&](const Body& held) { return held.id == id && held.tier == &tier; });
}

Store::Purged Store::invalidate(Bytes key) {
  fetches.forget(key);
  const std::scoped_lock lock(mutex_);
  index_.note_invalidation(key);
  Purged purged{.on_disk = disks_.purge(key)};
  drop_variants(key, [&purged](const Body&) { return purged.found = true; });
  return purged;
}

std::size_t Store::invalidate_in_memory(Bytes key, bool is_prefix) {
  if (!is_prefix) fetches.forget(key);
  const std::scoped_lock lock(mutex_);
  is_prefix ? index_.note_invalidation_of_all() : index_.note_invalidation(key);
  std::size_t count = 0;
  for (Slot* slot : is_prefix ? index_.with_prefix(key) : std::vector{index_.find(key)}) {
    if (slot == nullptr) continue;
    count +=
        std::ranges::count_if(slot->variants, [](const EntryPtr& entry) { return entry->body->id == 0; });
    drop_variants(slot->key, [](const Body&) { return true; });
  }
  return count;
}

std::vector<Store::Listed> Store::list_memory_only(Bytes prefix) {
  const std::scoped_lock lock(mutex_);
  std::vector<Listed> listed;
  for (const Slot* slot : index_.with_prefix(prefix)) {
    for (const EntryPtr& entry : slot->variants) {
      Body& body = *entry->body;
      if (body.id == 0)
        listed.push_back({slot->key, body.length(), body.held_bytes(), slot->hits, entry->has_head()});
    }
  }
  return listed;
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
    if (!evict({wanted - budget_.limit(), budget_.limit(), is_proven(own), in_use})) return {};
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

}  // namespace proxy::store
