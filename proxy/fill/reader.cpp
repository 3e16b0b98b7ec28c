#include "proxy/fill/reader.hpp"

#include "proxy/context/members.hpp"

namespace proxy::fill {

FillPtr plan_gaps(const Context& context, const store::Entry& entry, const Terms& terms) {
  const bool asks_members = !context.caller.is_relayed() && is_striped(*entry.body);
  return std::make_shared<Fill>(context, entry.body, terms,
                                asks_members ? roster_for(context, entry.origin) : nullptr);
}

bool Reader::fill(std::uint64_t position, std::uint64_t end) {
  constexpr std::size_t kOwnerFillsMax = 32;
  const bool is_stripe = purpose_ == For::Stripe;
  // The end of any of them brings another look.
  if (is_stripe && entry_.body->filler_count(store::Source::Origin) >= kOwnerFillsMax) return true;
  if (!fill_)
    fill_ = plan_gaps(context_, entry_, is_stripe ? owners_terms(context_, end) : terms_for(context_, end));
  Services& services = context_.services;
  Lane* lane = fill_->plan(services)->want(position, services.loop.now());
  run(services, fill_, lane);
  return fill_->plan(services)->state() != FillPlan::State::GivenUp;
}

}  // namespace proxy::fill
