// What a reply from the origin does to the cache.
#pragma once

#include "proxy/lookup/answer.hpp"

namespace proxy::lookup {

// What the cache had for a request, and what the request asks of it.
struct Miss {
  const rfc9111::Directives* asked = nullptr;
  store::Stored stale;  // May be empty.
  store::Ticket ticket{};
  TimePoint began;
  bool whole = false;  // The request's own range and conditions do not matter.
  bool by_home = false;
  bool is_unshared = false;  // The last reply could not be stored.
  bool is_registered = false;

  void stamp(store::Entry& fetched) const {
    fetched.asked_at = began;
    fetched.is_registered = is_registered;
  }
};

struct Fetched {
  Result<Answer> answer;
  store::FetchOutcome outcome;  // For those who waited.
};

// Of the fetch's head. `older` is what that, a 304, brings up to date.
std::shared_ptr<store::Entry> make_entry(const Context& context, const upstream::Fetch& fetch,
                                         const store::Entry* older);
Answer answer_from_origin(const Context& context, store::Stored stored, const http::Response& response);

// So much of a reply is on its way by the time that its head is read, and dropping it would save nothing.
inline constexpr std::uint64_t kInFlightBytes = std::uint64_t{256} * 1024;
// Of a reply that may be stored: whether the cluster shares its body. It may ask the origin whether it
// honours ranges.
Task<bool> is_for_stripes(const Context& context, const upstream::Fetch& fetch);
// Stores the reply under `entry`. If there is no room, the answer has the fetch back. One that is `striped`
// is stored with no bytes, so that its reader finds a gap; if there is no room, its body is the caller's
// alone.
Fetched keep_reply(const Context& context, const Miss& miss, upstream::FetchPtr fetch,
                   const std::shared_ptr<store::Entry>& entry, bool striped);

// Fetches or validates, and stores what may be stored.
Task<Fetched> fetch_and_store(const Context& context, Miss miss, upstream::InterimSink* interim);
// The stale reply in place of a failure, where the rules allow that.
Result<Answer> cover_failure(const Context& context, Miss& miss, const http::Failure& failure);

}  // namespace proxy::lookup
