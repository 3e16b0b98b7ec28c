// What the index has of an object: its body, and the head that makes that a reply. Never changed once stored.
#pragma once

#include <atomic>
#include <memory>

#include "proxy/rfc9111/stored_head.hpp"
#include "proxy/store/charge.hpp"

namespace proxy::store {

class Body;

struct Entry : rfc9111::StoredHead {
  using StoredHead::StoredHead;

  // An object that only members have asked for has none. Its variant is its version's id.
  [[nodiscard]] bool has_head() const { return !response.text.empty(); }
  [[nodiscard]] bool matches(const http::Request& request) const {
    return has_head() && variant.matches(request);
  }
  [[nodiscard]] std::size_t memory_bytes() const {
    return sizeof *this + response.memory_bytes() + variant.memory_bytes();
  }

  std::shared_ptr<Body> body;
  std::optional<Destination> origin;  // Access rules apply to a hit as they did to the fetch.
  TimePoint asked_at;                 // No later than the origin was asked for it.
  Charge charge;
  bool is_registered = false;  // With its home in the cluster, which will tell of a write.
  mutable std::atomic<std::uint32_t> cleared_of_doubts{0};  // Spares a hit from finding that home.
};

using EntryPtr = std::shared_ptr<const Entry>;

}  // namespace proxy::store
