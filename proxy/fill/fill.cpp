#include "proxy/fill/fill.hpp"

#include "proxy/context/members.hpp"
#include "proxy/permission/expiry.hpp"
#include "proxy/permission/signed_range.hpp"

namespace proxy::fill {
namespace {

constexpr std::size_t kFillsForPrefetchMax = 8;
constexpr std::uint64_t kPrefetchReach = 32768;  // In stripes.

// From when the origin might refuse it. A credential that names no end may end at any time.
TimePoint earliest_expiry(const Context& context) {
  constexpr std::time_t kClockErrorSeconds = 60;
  const http::Request& request = context.request;
  Bytes query = request.url.path;
  http::take_until(query, '?');
  if (!request.is_protected && query.empty() && !request.has_login() && !request.has(http::Name::Cookie))
    return kNever;
  auto expiry = permission::expiry_of_query(query);
  if (!expiry) expiry = permission::expiry_of_token(request.get(http::Name::Authorization));
  const Loop& loop = context.job.loop();
  const std::time_t seconds = expiry ? *expiry - kClockErrorSeconds - loop.unix_seconds() : 0;
  return loop.now() + std::chrono::seconds(std::clamp<std::time_t>(seconds, 0, INT32_MAX));
}

}  // namespace

Fill::Fill(const Context& context, std::shared_ptr<store::Body> body, const Terms& terms,
           cluster::RosterPtr members)
    : asker(context),
      roster(std::move(members)),
      is_for_owner(terms.is_for_owner),
      caller_(&context.services),
      workers_(caller_->workers),
      first_worker_(std::ranges::find(workers_, caller_) - workers_.begin()),
      plan_(std::move(body), terms, this->members(), caller_->uplink, caller_->loop.now()) {}

std::optional<Members> Fill::members() {
  if (!roster) return std::nullopt;
  const auto is_up = [this](std::size_t member) { return caller_->peers.is_up(roster->members[member]); };
  return Members{roster->ids,
                 roster->self,
                 asker.request.key(),
                 is_up,
                 asker.config->cluster.timeout,
                 std::random_device{}(),
                 roster->group};
}

Services& Fill::next_worker() {
  // Each keeps connections of its own, which more of them would rarely use again.
  constexpr std::size_t kWorkersMax = 16;
  return *workers_[(first_worker_ + (lanes_++ % kWorkersMax)) % workers_.size()];
}

Terms terms_for(const Context& context, std::uint64_t end) {
  const Config& config = *context.config;
  const http::Request& request = context.request;
  const auto span = permission::parse_closed_range(request.get(http::Name::Range))
                        .value_or(permission::Span{0, store::kNoEnd});
  return {
      .end = end,
      .connections_max = config.cache.fill_connections_max,
      .stall_patience = config.cache.fill_stall_timeout,
      .response_patience = config.upstream.response_timeout,
      .may_expire_at = earliest_expiry(context),
      .furthest = proxy::furthest_source(context),
      .signed_first = span.first,
      .signed_end = span.end,
      .range_is_signed = request.is_protected && permission::must_go_as_it_is(context.site_rules(), request),
      .range_may_be_signed = request.is_protected};
}

store::Source furthest_source(const Duty& duty) {
  return static_cast<store::Source>(std::max(static_cast<int>(duty.role), 1) - 1);
}

Terms terms_for(const Context& context, const Duty& duty, std::uint64_t end) {
  Terms terms = terms_for(context, end);
  terms.furthest = furthest_source(duty);
  terms.ahead = duty.ahead;
  terms.is_of_crowd = duty.is_of_crowd;
  terms.range_may_be_signed = false;
  terms.is_for_owner = true;
  terms.needs_no_reader = !terms.range_is_signed || duty.is_of_crowd;
  return terms;
}

FillPtr plan_duty(const Context& context, store::Body& body, const Duty& duty, std::uint64_t end) {
  return std::make_shared<Fill>(context, body.shared_from_this(), terms_for(context, duty, end),
                                context.services.peers.membership.roster());
}

void take_reply(const Context& context, const store::EntryPtr& entry, store::ClaimPtr claim,
                upstream::FetchPtr fetch, bool needs_no_reader) {
  Terms terms = terms_for(context, claim->reach());
  terms.needs_no_reader = needs_no_reader;
  const auto fill = std::make_shared<Fill>(context, entry->body, terms);
  const Loop& loop = context.job.loop();
  const Milliseconds round_trip(std::max<std::int64_t>(0, loop.unix_ms() - fetch->requested_ms()));
  Lane* lane = fill->plan(context.services)->adopt(std::move(claim), round_trip, loop.now());
  run(context.services, fill, lane, std::move(fetch));
}

void fetch_ahead(const Context& context, store::Body& body, std::uint64_t asked, const Duty& duty) {
  using store::Source;
  // In a crowd only the relays do. An owner's next stripes are far off, and would take the origin from urgent
  // ones.
  cluster::Membership& membership = context.services.peers.membership;
  const cluster::RosterPtr roster =
      duty.ahead > asked && duty.role == (duty.is_of_crowd ? Source::Relay : Source::Owner)
          ? membership.roster()
          : nullptr;
  if (!roster || !roster->self || !context.job.expired(membership.full_until)) return;
  const cluster::Placement placement(roster->ids, context.request.key());
  const cluster::Relays relays(roster->group, context.request.key());
  const bool is_relay = duty.role == Source::Relay;
  const std::uint64_t length = body.length().value_or(0);
  const std::uint64_t size = cluster::stripe_bytes(length);
  const std::uint64_t ahead = std::min({duty.ahead, length, asked + (kPrefetchReach * size)});
  std::size_t left = cluster::Schedule::kPrefetchedStripes;
  for (std::uint64_t stripe = (asked / size) + 1; left > 0 && stripe * size < ahead; ++stripe) {
    if (is_relay ? relays.relay(stripe) != roster->self : !placement.owns(*roster->self, stripe)) continue;
    if (body.filler_count(is_relay ? Source::Owner : Source::Origin) >= kFillsForPrefetchMax) return;
    --left;
    const std::uint64_t end = std::min(ahead, (stripe + 1) * size);
    if (!store::Claim(body.shared_from_this(), furthest_source(duty)).has_gap(stripe * size, end)) continue;
    const FillPtr fill = plan_duty(context, body, duty, end);
    Lane* lane = fill->plan(context.services)->fetch_from(stripe * size, context.job.loop().now());
    run(context.services, fill, lane);
  }
}

}  // namespace proxy::fill
