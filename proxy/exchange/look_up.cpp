#include "proxy/exchange/look_up.hpp"

#include "proxy/exchange/shared_fetch.hpp"

namespace proxy::exchange {
namespace {

// After this many fetches that brought us nothing, waiting for another would only queue us up.
constexpr int kWaitsMax = 2;

cache::Directives directives_of(const http::Request& request) {
  if (request.has(http::Name::CacheControl)) return cache::Directives::of(request);
  return {.no_cache = request.has_member(http::Name::Pragma, "no-cache")};
}

// Only a plain request brings a reply that is of use to others.
bool can_share_a_fetch(const http::Request& request, const cache::Directives& asked) {
  using http::Name;
  constexpr http::NameSet kSpecial{Name::Range, Name::Authorization, Name::IfNoneMatch,
                                   Name::IfModifiedSince};
  return request.is_get() && !asked.no_store && !asked.no_cache && !request.present.overlaps(kSpecial);
}

// Empty if the rules keep this caller from where it came from, or its body has gone.
Stored open_stored(cache::EntryPtr entry, const access::Caller& caller) {
  if (!entry || (entry->origin && !caller.may_reach(*entry->origin))) return {};
  cache::Body::Cursor cursor = entry->body->open();
  return cursor ? Stored{std::move(entry), std::move(cursor)} : Stored{};
}

void start_refresh(const Context& context, Miss miss) {
  if (!context.request.is_get()) return;
  auto role = context.services.cache.fills.start_or_join(context.request.url.key);
  if (auto* owner = std::get_if<cache::FillOwner>(&role))
    refresh_in_background(context, std::move(miss), std::move(*owner));
}

Task<cache::FillOutcome> wait_for_fill(const Context& context, cache::FillWaiter& waiter) {
  const auto uncount = [](std::uint64_t* count) { --*count; };
  const std::unique_ptr<std::uint64_t, decltype(uncount)> even_if_the_client_leaves(
      &++context.services.cache_waiters);
  co_return co_await waiter.wait(context.job);
}

}  // namespace

bool is_for_the_cache(const http::Request& request) {
  constexpr http::NameSet kForTheOrigin{http::Name::IfMatch, http::Name::IfUnmodifiedSince,
                                        http::Name::Upgrade};
  return (request.is_get() || request.is_head()) && !request.framing.has_body() &&
         !request.present.overlaps(kForTheOrigin);
}

Task<Result<Answer>> answer_through_cache(const Context& context, upstream::InterimSink& interim) {
  using Use = cache::Entry::Use;
  const http::Request& request = context.request;
  cache::Store& store = context.services.cache;
  const cache::Directives asked = directives_of(request);
  auto last_outcome = cache::FillOutcome::FailedForNow;
  for (int waits = 0;; ++waits) {
    cache::Store::Found found = store.find(request);
    const cache::Entry* seen = found.entry.get();
    Stored stored = open_stored(std::move(found.entry), context.caller);
    const Use use =
        stored.entry ? stored.entry->use_for(asked, context.job.loop().unix_ms()) : Use::MustValidate;
    if (use != Use::MustValidate) {
      context.trail.cache = waits > 0 ? log::CacheResult::Collapsed : log::CacheResult::Hit;
      if (use == Use::StaleWhileRevalidating) {
        context.trail.cache = log::CacheResult::Stale;
        start_refresh(context, {asked, stored, found.ticket});
      }
      co_return Answer{.stored = std::move(stored)};
    }
    context.trail.cache = log::CacheResult::Miss;
    if (asked.only_if_cached)
      co_return http::Failure{504, "proxy_internal_response",
                              "the request says only-if-cached, and the cache cannot answer it"};

    Miss miss{asked, std::move(stored), found.ticket};
    // What was just stored for us is stale already, so each client must validate for itself.
    const bool always_stale = last_outcome == cache::FillOutcome::Stored && seen != nullptr;
    if (!can_share_a_fetch(request, asked) || found.unshared || always_stale || waits == kWaitsMax) {
      Fetched fetched = co_await fetch_and_store(context, std::move(miss), &interim);
      co_return std::move(fetched.answer);
    }
    auto role = store.fills.start_or_join(request.url.key);
    if (auto* owner = std::get_if<cache::FillOwner>(&role)) {
      if (store.find(request).entry.get() == seen)
        co_return co_await fetch_for_all(context, std::move(miss), std::move(*owner), interim);
      owner->settle({cache::FillOutcome::Stored});  // Another fill ended between our two looks.
      continue;
    }
    const cache::FillOutcome outcome = co_await wait_for_fill(context, std::get<cache::FillWaiter>(role));
    if (outcome.kind == cache::FillOutcome::TimedOut)
      co_return cover_failure(context, std::move(miss), outcome.failure);
    last_outcome = outcome.kind;
  }
}

}  // namespace proxy::exchange
