// Starts plans for requests. Their lanes outlive the request, and end soon after the last reader has lost
// interest.
#pragma once

#include "proxy/context/context.hpp"
#include "proxy/fill/plan.hpp"

namespace proxy::fill {

// What the lanes of one plan share, on whichever workers they run.
class Fill : Pinned {
 public:
  // The plan, locked until the end of the expression.
  struct Locked {
    FillPlan* operator->() const { return &plan; }
    std::unique_lock<std::mutex> lock;
    FillPlan& plan;
  };

  // In stripes, if there is a roster.
  Fill(const Context& context, std::shared_ptr<store::Body> body, const Terms& terms,
       cluster::RosterPtr members = nullptr);

  Locked plan(Services& caller) {
    std::unique_lock lock(mutex_);
    caller_ = &caller;
    return {std::move(lock), plan_};
  }
  // They take turns, so that fetching and decrypting use several cores.
  Services& next_worker();

  KeptRequest asker;
  const cluster::RosterPtr roster;
  const bool is_for_owner;
  Notifier on_state;
  std::atomic<bool> is_outdated{false};

 private:
  std::optional<Members> members();

  std::mutex mutex_;
  Services* caller_;
  const std::vector<Services*>& workers_;
  std::size_t first_worker_;
  std::atomic<std::size_t> lanes_{0};
  FillPlan plan_;
};
using FillPtr = std::shared_ptr<Fill>;

Terms terms_for(const Context& context, std::uint64_t end);
// What this member does for another.
struct Duty {
  store::Source role = store::Source::Owner;
  std::uint64_t ahead = 0;  // The reader will soon want all up to here.
  bool is_of_crowd = false;
};
store::Source furthest_source(const Duty& duty);
// Its bytes are fetched to the end, whoever stays to read them.
Terms terms_for(const Context& context, const Duty& duty, std::uint64_t end);
FillPtr plan_duty(const Context& context, store::Body& body, const Duty& duty, std::uint64_t end);
// Does nothing with a null lane.
void run(Services& services, const FillPtr& fill, Lane* lane, upstream::FetchPtr reply_in_hand = nullptr);

void take_reply(const Context& context, const store::EntryPtr& entry, store::ClaimPtr claim,
                upstream::FetchPtr fetch, bool needs_no_reader);
// The readers will come for this member's next stripes soon, so the origin's delay need not be theirs.
void fetch_ahead(const Context& context, store::Body& body, std::uint64_t asked, const Duty& duty);

}  // namespace proxy::fill
