// The one loop of a lookup: find what will do, or else lead a fetch, or wait for whoever leads one and look
// again.
#pragma once

#include "proxy/lookup/look_up.hpp"
#include "proxy/store/disk_tier.hpp"

namespace proxy::lookup {

struct Round {
  int waits = 0;
  store::FetchOutcome last;               // Of the fetch that was last waited for.
  std::optional<store::FetchOwner> duty;  // Others wait until this ends.
};

// Unset if nothing is settled yet.
using Step = Task<std::optional<Result<Answer>>>;

Task<store::FetchOutcome> wait_for_leader(const Context& context, store::FetchWaiter& waiter);

// A policy has these:
//
//   Step find(Round&);
//   std::string queue(const Round&);  // Names those who can share a fetch. Empty if none can.
//   Task<Result<Answer>> lead(Round&);
//
// One that begins another lookup for the same queue must first give up its duty.
template <class Policy>
Task<Result<Answer>> find_or_lead(const Context& context, upstream::InterimSink& interim) {
  Policy policy(context, interim);
  for (Round round;;) {
    std::optional<Result<Answer>> found = co_await policy.find(round);
    if (found) co_return std::move(*found);
    const std::string queue = round.duty ? "" : policy.queue(round);
    if (queue.empty()) co_return co_await policy.lead(round);
    auto role = context.services.cache.fetches.start_or_join(queue);
    if (auto* owner = std::get_if<store::FetchOwner>(&role)) {
      round.duty.emplace(std::move(*owner));  // The last leader may have ended since our look, so look again.
    } else {
      round.last = co_await wait_for_leader(context, std::get<store::FetchWaiter>(role));
      ++round.waits;
    }
  }
}

// The policies.
Task<Result<Answer>> answer_publicly(const Context& context, upstream::InterimSink& interim);
Task<Result<Answer>> answer_protected(const Context& context, upstream::InterimSink& interim);
// For paths where a site's profile lets equal requests share one reply.
Task<Result<Answer>> answer_collapsed(const Context& context, upstream::InterimSink& interim);
// By one of the first two, as the request needs.
Task<Result<Answer>> answer_alone(const Context& context, upstream::InterimSink& interim);

// Empty if the rules keep this caller from where it came from, or its body has gone.
store::Stored open_stored(const Context& context, store::EntryPtr entry);
// After memory has been found to lack it.
Task<Done> find_on_disk(const Context& context, store::Store::Found& found);

}  // namespace proxy::lookup
