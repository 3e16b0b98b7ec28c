// What a lookup gives, and which of its bytes may go out.
#pragma once

#include "proxy/fill/reader.hpp"
#include "proxy/rfc9111/conditional.hpp"

namespace proxy::lookup {

// Where the reply comes from: a stored entry, or else a fetch.
struct Answer {
  store::Stored stored;
  upstream::FetchPtr fetch;
  store::EntryPtr own_head;               // If set, it goes out in place of the stored one.
  std::optional<rfc9111::Slice> granted;  // For a protected request: what the origin has said yes to.
  fill::FillPtr fill;                     // Set if one was started for its first gap.
  // The rest is for a stored reply that the origin has just sent, or confirmed, for this very request.
  bool from_origin = false;
  bool origin_sent_age = false;
  bool newly_stored = false;
  std::string own_fields;  // Withheld from the cache.

  [[nodiscard]] const store::Entry& head() const { return own_head ? *own_head : *stored.entry; }
};

// The same for equal bytes, on any member. Empty if nothing tells that.
std::string name_of_object(const store::ObjectKey& key);

// The one place that chooses which stored bytes go out. For a protected request they are those that were
// granted, whatever its Range and If-Range say.
rfc9111::Slice slice_to_send(const http::Request& request, const Answer& answer);
// The same, but empty if the reply will have no body.
store::StoredBody::Range range_to_send(const http::Request& request, const Answer& answer);

// Before its head is sent, while the client can still be given another answer: makes sure that a stored
// reply's first bytes can be read, and that its first gap will be filled. `order` is for going round the
// cache.
Task<Result<Answer>> secure_answer(const Context& context, Answer answer, const upstream::Order& order);

}  // namespace proxy::lookup
