#include "proxy/store/disks.hpp"

namespace proxy::store {
namespace {

void answer(Inquiry& inquiry) {
  inquiry.answered = true;
  inquiry.on_answered.notify();
}

}  // namespace

void Disks::open(Store& store, const std::vector<std::string>& paths, std::uint64_t limit,
                 const disk::Health::Log& log) {
  for (const std::string& path : paths)
    tiers_.push_back(std::make_unique<DiskTier>(store, path, limit / paths.size(), log));
  for (const auto& tier : tiers_) tier->disk.start();
}

void Disks::set_limit(std::uint64_t limit) {
  for (const auto& tier : tiers_) tier->disk.set_limit(limit / tiers_.size());
}

void Disks::forget_lookup(Bytes key) {
  const std::scoped_lock lock(mutex_);
  lookups_.erase(std::string(key));
}

InquiryPtr Disks::look_up(Bytes key, Ticket ticket) {
  const auto may_have = [key](const auto& tier) {
    return tier->disk.is_open() && tier->disk.keys.may_have(key);
  };
  if (std::ranges::none_of(tiers_, may_have)) return nullptr;
  auto inquiry = std::make_shared<Inquiry>();
  {
    const std::scoped_lock lock(mutex_);
    auto& running = lookups_[std::string(key)];
    if (auto shared = running.lock()) return shared;
    running = inquiry;
  }
  const auto pending = at_last([this, inquiry, key = std::string(key)] {
    forget_lookup(key);
    answer(*inquiry);
  });
  for (const auto& tier : tiers_) {
    if (may_have(tier)) tier->look_up(key, ticket, inquiry, pending);
  }
  return inquiry;
}

InquiryPtr Disks::purge(Bytes key) {
  const auto may_have = [key](const auto& tier) { return tier->may_come_to_have(key); };
  if (std::ranges::none_of(tiers_, may_have)) return nullptr;
  forget_lookup(key);
  auto inquiry = std::make_shared<Inquiry>();
  const auto pending = at_last([inquiry] { answer(*inquiry); });
  for (const auto& tier : tiers_) {
    if (may_have(tier)) tier->purge(key, inquiry, pending);
  }
  return inquiry;
}

DiskTier* Disks::choose(Bytes key, std::uint64_t bytes, std::uint64_t length) const {
  const auto weight = [=](const auto& tier) {
    return tier->would_take(bytes, length) ? tier->disk.usage().limit : 0;
  };
  std::uint64_t total = 0;
  for (const auto& tier : tiers_) total += weight(tier);
  std::uint64_t point = total == 0 ? 0 : std::hash<Bytes>{}(key) % total;
  for (const auto& tier : tiers_) {
    const std::uint64_t own = weight(tier);
    if (point < own) return tier.get();
    point -= own;
  }
  return nullptr;
}

}  // namespace proxy::store
