// Answers a request that has no credential, by RFC 9111.
#include "proxy/lookup/find_or_lead.hpp"
#include "proxy/lookup/home.hpp"
#include "proxy/lookup/outage.hpp"
#include "proxy/lookup/shared_fetch.hpp"
#include "proxy/sites/key.hpp"
#include "proxy/upkeep/writes.hpp"

namespace proxy::lookup {
namespace {

// After this many fetches that brought us nothing, waiting for another would only queue us up.
constexpr int kWaitsMax = 2;

// Only a plain request brings a reply that is of use to others.
bool can_share_a_fetch(const http::Request& request, const Miss& miss) {
  using http::Name;
  const rfc9111::Directives& asked = *miss.asked;
  if (!request.is_get() || asked.no_store || asked.reloads) return false;
  const bool is_conditional = request.present.overlaps({Name::IfNoneMatch, Name::IfModifiedSince});
  // Our own conditions take the place of the client's.
  if (asked.is_strict) return !is_conditional || (miss.stale.entry && miss.stale.entry->has_validator());
  return !asked.no_cache && !is_conditional && !request.has_login();
}

void start_refresh(const Context& context, Miss miss) {
  if (!context.request.is_get()) return;
  auto role = context.services.cache.fetches.start_or_join(context.request.key());
  if (auto* owner = std::get_if<store::FetchOwner>(&role))
    refresh_in_background(context, std::move(miss), std::move(*owner));
}

store::Entry::Use use_of(const Context& context, const store::Entry& entry, const rfc9111::Directives& asked,
                         TimePoint arrived) {
  using Use = store::Entry::Use;
  constexpr rfc9111::Seconds kYear = rfc9111::Seconds{365} * 24 * 3600;
  const std::int64_t now_ms = context.job.loop().unix_ms();
  if (!context.request.is_immutable && entry.asked_at <= arrived &&
      upkeep::may_have_missed_a_write(context, entry))
    return Use::MustValidate;
  if (!asked.is_strict || asked.reloads) return entry.use_for(asked, now_ms);
  if (entry.asked_at > arrived) return Use::Fresh;  // The origin would have told this request the same.
  if (!context.request.is_immutable || entry.response.status != 200) return entry.use_for(asked, now_ms);

  const bool is_proven = entry.body->digest == store::Body::Digest::Matched;
  if (!is_proven && !sites::sha256_in_path(context.site_rules(), context.request.url).empty())
    return Use::MustValidate;
  // A page in place of a file is somebody's error or login form.
  if (asked.ruled_lifetime || (!is_proven && entry.response.has_type("text/html")))
    return entry.use_for(asked, now_ms);
  return entry.use_for({.ruled_lifetime = kYear, .is_strict = true}, now_ms);
}

class PublicRequest {
 public:
  PublicRequest(const Context& context, upstream::InterimSink& interim)
      : context_(context), interim_(interim) {}

  Step find(Round& round) {
    using Use = store::Entry::Use;
    const http::Request& request = context_.request;
    store::Store& store = context_.services.cache;
    if (round.last.kind == store::FetchOutcome::TimedOut)
      co_return cover_failure(context_, miss_, round.last.failure);
    if (round.duty && store.peek(request).get() == seen_) co_return std::nullopt;
    store::Store::Found found = store.find(request, context_.caller.is_relayed());
    if (!found.entry) co_await find_on_disk(context_, found);
    seen_ = found.entry.get();
    store::Stored stored = open_stored(context_, std::move(found.entry));
    if (stored.entry && !rfc9111::passes_if_match(request, stored.entry->response)) stored = {};
    const Use use = stored.entry ? use_of(context_, *stored.entry, asked_, arrived_) : Use::MustValidate;
    if (use != Use::MustValidate) {
      context_.trail.cache = round.waits > 0 ? log::CacheResult::Collapsed : log::CacheResult::Hit;
      if (use == Use::StaleWhileRevalidating) {
        context_.trail.cache = log::CacheResult::Stale;
        start_refresh(context_, {&asked_, open_stored(context_, stored.entry), found.ticket, Clock::now()});
      }
      co_return Answer{.stored = std::move(stored)};
    }
    context_.trail.cache = log::CacheResult::Miss;
    if (asked_.only_if_cached) co_return not_cached();
    if (stored.entry && stored.entry->may_cover_error(asked_, context_.job.loop().unix_ms(), false) &&
        !context_.trail.watches_origin) {
      stored = {};         // So that its memory is free for a newer one.
      round.duty.reset();  // Or the lookup within this one would wait for us.
      co_return co_await answer_or_cover_outage();
    }
    if (is_cut_off_ && stored.entry) {
      miss_ = {&asked_, std::move(stored)};
      co_return cover_failure(context_, miss_, {504, "http_response_timeout", "the origin is silent"});
    }
    const bool may_be_private = stored.entry && stored.entry->may_be_private(asked_);
    miss_ = {&asked_, std::move(stored), found.ticket, Clock::now()};
    miss_.is_unshared = found.unshared;
    miss_.by_home = !found.unshared && !may_be_private && has_home_elsewhere(context_, asked_);
    co_return std::nullopt;
  }

  [[nodiscard]] std::string queue(const Round& round) const {
    // What was just stored for us is stale already, so each client must validate for itself.
    const bool always_stale =
        round.last.kind == store::FetchOutcome::Stored && seen_ != nullptr && !asked_.is_strict;
    if (!can_share_a_fetch(context_.request, miss_) || miss_.is_unshared || always_stale ||
        round.waits == kWaitsMax)
      return "";
    // A member's question must never wait for a question of ours: it may be our home, and we its.
    return http::join(miss_.by_home ? "home " : "", context_.request.key());
  }

  Task<Result<Answer>> lead(Round& round) {
    if (round.duty)
      co_return co_await fetch_for_all(context_, std::move(miss_), std::move(*round.duty), interim_);
    Fetched fetched = co_await fetch_and_store(context_, std::move(miss_), &interim_);
    co_return std::move(fetched.answer);
  }

 private:
  Step answer_or_cover_outage() {
    context_.trail.watches_origin = true;
    Step asking = unless_silent(context_, answer_publicly(context_, interim_),
                                context_.config->upstream.outage_patience);
    std::optional<Result<Answer>> answer = co_await asking;
    if (answer) co_return std::move(answer);
    is_cut_off_ = true;
    Round first_round;
    co_return co_await find(first_round);
  }

  const Context& context_;
  upstream::InterimSink& interim_;
  const rfc9111::Directives asked_ = directives_of(context_);
  const TimePoint arrived_ = asked_.is_strict ? Clock::now() : kNever;
  const store::Entry* seen_ = nullptr;
  Miss miss_;
  bool is_cut_off_ = false;
};

}  // namespace

Task<Result<Answer>> answer_publicly(const Context& context, upstream::InterimSink& interim) {
  return find_or_lead<PublicRequest>(context, interim);
}

}  // namespace proxy::lookup
