#include "proxy/exchange/look_up.hpp"

#include "proxy/cache/disk_tier.hpp"
#include "proxy/exchange/home.hpp"
#include "proxy/exchange/shared_fetch.hpp"
#include "proxy/exchange/site_answer.hpp"
#include "proxy/sites/key.hpp"

namespace proxy::exchange {
namespace {

// After this many fetches that brought us nothing, waiting for another would only queue us up.
constexpr int kWaitsMax = 2;

// Only a plain request brings a reply that is of use to others.
bool can_share_a_fetch(const http::Request& request, const cache::Directives& asked) {
  using http::Name;
  constexpr http::NameSet kSpecial{Name::Authorization, Name::IfNoneMatch, Name::IfModifiedSince};
  return request.is_get() && !asked.no_store && !asked.no_cache && !request.present.overlaps(kSpecial);
}

void start_refresh(const Context& context, Miss miss) {
  if (!context.request.is_get()) return;
  auto role = context.services.cache.fills.start_or_join(context.request.key());
  if (auto* owner = std::get_if<cache::FillOwner>(&role))
    refresh_in_background(context, std::move(miss), std::move(*owner));
}

void apply_site(const sites::Site& site, const http::Request& request, cache::Directives& asked) {
  constexpr cache::Seconds kYear = cache::Seconds{365} * 24 * 3600;
  if (asked.ruled_lifetime || sites::is_protected(request.key()) ||
      !site.immutable_paths.matches(sites::BareUrl(site, request.url).path))
    return;
  asked.ruled_lifetime = kYear;
  asked.no_cache = false;
  asked.max_age.reset();
}

bool site_allows_caching(const sites::Site& site, const http::Request& request) {
  const auto is_uncached = [&site](const http::Field& field) {
    return site.uncached_fields.contains(field.name);
  };
  return !site.uncached_paths.matches(sites::BareUrl(site, request.url).path) &&
         std::ranges::none_of(request.fields, is_uncached);
}

}  // namespace

Stored open_stored(cache::EntryPtr entry, const access::Caller& caller) {
  if (!entry || (entry->origin && !caller.may_reach(*entry->origin))) return {};
  cache::Cursor cursor(*entry->body);
  return cursor ? Stored{std::move(entry), std::move(cursor)} : Stored{};
}

Task<cache::EntryPtr> find_on_disk(const Context& context, cache::Inquiry& inquiry) {
  const bool answered = co_await inquiry.wait(context.job);
  cache::EntryPtr entry = context.services.cache.find(context.request).entry;
  if (entry || !answered) co_return entry;
  // Memory had no room for it.
  const auto found =
      std::ranges::find_if(inquiry.entries, [&](const auto& one) { return one->matches(context.request); });
  co_return found == inquiry.entries.end() ? nullptr : *found;
}

Task<cache::FillOutcome> wait_for_fill(const Context& context, cache::FillWaiter& waiter) {
  const auto uncount = [](std::uint64_t* count) { --*count; };
  const std::unique_ptr<std::uint64_t, decltype(uncount)> even_if_the_client_leaves(
      &++context.services.cache_waiters);
  co_return co_await waiter.wait(context.job);
}

cache::Directives directives_of(const Context& context) {
  const http::Request& request = context.request;
  cache::Directives asked = cache::Directives::of(request);
  if (!request.has(http::Name::CacheControl))
    asked.no_cache = request.has_member(http::Name::Pragma, "no-cache");
  if (const auto& rules = context.config->cache.rules; !rules.empty()) {
    const CacheRule& rule = rule_for(rules, request.url);
    asked.ruled_lifetime = rule.lifetime_seconds;
    asked.no_store |= !rule.store;
  }
  if (const sites::Site* site = context.site()) apply_site(*site, request, asked);
  return asked;
}

http::Failure not_cached() {
  return {504, "proxy_internal_response", "the request says only-if-cached, and the cache cannot answer it"};
}

bool is_for_the_cache(const Context& context) {
  const http::Request& request = context.request;
  const Config::Cache& settings = context.config->cache;
  // A protected request takes its conditions to the origin in any case.
  const bool has_condition_for_origin =
      request.present.overlaps({http::Name::IfMatch, http::Name::IfUnmodifiedSince}) &&
      !sites::is_protected(request.key());
  const sites::Site* site = context.site();
  return settings.enabled && (request.is_get() || request.is_head()) && !request.framing.has_body() &&
         !has_condition_for_origin && !request.has(http::Name::Upgrade) &&
         (settings.rules.empty() || rule_for(settings.rules, request.url).store) &&
         (site == nullptr || site_allows_caching(*site, request));
}

Task<Result<Answer>> answer_through_cache(const Context& context, upstream::InterimSink& interim) {
  const sites::Site* site = context.site();
  return site != nullptr ? answer_for_site(context, *site, interim) : answer_publicly(context, interim);
}

Task<Result<Answer>> answer_publicly(const Context& context, upstream::InterimSink& interim) {
  using Use = cache::Entry::Use;
  const http::Request& request = context.request;
  cache::Store& store = context.services.cache;
  const cache::Directives asked = directives_of(context);
  auto last_outcome = cache::FillOutcome::FailedForNow;
  for (int waits = 0;; ++waits) {
    cache::Store::Found found = store.find(request);
    if (const auto inquiry = found.entry ? nullptr : store.ask_disk(request.key()))
      found.entry = co_await find_on_disk(context, *inquiry);
    const cache::Entry* seen = found.entry.get();
    Stored stored = open_stored(std::move(found.entry), context.caller);
    const Use use =
        stored.entry ? stored.entry->use_for(asked, context.job.loop().unix_ms()) : Use::MustValidate;
    if (use != Use::MustValidate) {
      context.trail.cache = waits > 0 ? log::CacheResult::Collapsed : log::CacheResult::Hit;
      if (use == Use::StaleWhileRevalidating) {
        context.trail.cache = log::CacheResult::Stale;
        start_refresh(context, {asked, open_stored(stored.entry, context.caller), found.ticket});
      }
      co_return Answer{.stored = std::move(stored)};
    }
    context.trail.cache = log::CacheResult::Miss;
    if (asked.only_if_cached) co_return not_cached();

    Miss miss{asked, std::move(stored), found.ticket};
    miss.by_home = !found.unshared && has_home_elsewhere(context, asked);
    // What was just stored for us is stale already, so each client must validate for itself.
    const bool always_stale = last_outcome == cache::FillOutcome::Stored && seen != nullptr;
    if (!can_share_a_fetch(request, asked) || found.unshared || always_stale || waits == kWaitsMax) {
      Fetched fetched = co_await fetch_and_store(context, std::move(miss), &interim);
      co_return std::move(fetched.answer);
    }
    // A member's question must never wait for a question of ours: it may be our home, and we its.
    auto role = miss.by_home ? store.fills.start_or_join(http::join("home ", request.key()))
                             : store.fills.start_or_join(request.key());
    if (auto* owner = std::get_if<cache::FillOwner>(&role)) {
      if (store.peek(request).get() == seen)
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
