#include "proxy/io/beacon.hpp"

#include <algorithm>

namespace proxy {

void Beacon::subscribe(Alarm& alarm) {
  // A bell that has a second owner is subscribed already, or about to ring.
  if (alarm.bell().use_count() > 1) return;
  const std::scoped_lock lock(mutex_);
  bells_.push_back(alarm.bell());
}

void Beacon::signal() {
  decltype(bells_) bells;
  {
    const std::scoped_lock lock(mutex_);
    bells.swap(bells_);
  }
  // One message for each worker, however many wait there.
  while (!bells.empty()) {
    Loop& loop = bells.back()->loop;
    const auto here =
        std::ranges::partition(bells, [&loop](const auto& bell) { return &bell->loop != &loop; });
    decltype(bells_) batch(std::make_move_iterator(here.begin()), std::make_move_iterator(here.end()));
    bells.erase(here.begin(), here.end());
    loop.post([batch = std::move(batch)]() mutable {
      for (const auto& bell : std::exchange(batch, {})) bell->ring();
    });
  }
}

}  // namespace proxy
