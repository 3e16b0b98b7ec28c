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
  if (duty_ && duty_->role == store::Source::Origin) return false;  // It was asked only for what it holds.
  // The end of any of them brings another look.
  if (duty_ && entry_.body->filler_count(store::Source::Origin) >= kOwnerFillsMax) return true;
  if (!fill_)
    fill_ = duty_ ? plan_duty(context_, *entry_.body, *duty_, end)
                  : plan_gaps(context_, entry_, terms_for(context_, end));
  Services& services = context_.services;
  Lane* lane = fill_->plan(services)->want(position, services.loop.now());
  run(services, fill_, lane);
  return fill_->plan(services)->state() != FillPlan::State::GivenUp;
}

}  // namespace proxy::fill
