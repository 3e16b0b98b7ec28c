#include "proxy/context/members.hpp"
#include "proxy/lookup/find_or_lead.hpp"
#include "proxy/sites/key.hpp"

namespace proxy::lookup {
namespace {

bool site_allows_caching(const sites::Site& site, const http::Request& request) {
  const auto is_uncached = [&site](const http::Field& field) {
    return site.uncached_fields.contains(field.name);
  };
  return !site.uncached_paths.matches(sites::BareUrl(site, request.url).path) &&
         std::ranges::none_of(request.fields, is_uncached);
}

bool is_collapsed(const sites::Site& site, const http::Request& request) {
  return site.collapsed_paths.matches(sites::BareUrl(site, request.url).path);
}

Task<Result<Answer>> pass_cache(const Context& context, upstream::InterimSink& interim) {
  const upstream::Order order{.request = context.request,
                              .caller = context.caller,
                              .progress = context.trail.fetch,
                              .interim = &interim};
  if (directives_of(context).only_if_cached) co_return not_cached();
  co_return co_await answer_past_cache(context, order);
}

}  // namespace

store::Stored open_stored(const Context& context, store::EntryPtr entry) {
  if (!entry || (entry->origin && !context.caller.may_reach(*entry->origin))) return {};
  store::Cursor cursor(*entry->body, furthest_source(context));
  return cursor ? store::Stored{std::move(entry), std::move(cursor)} : store::Stored{};
}

Task<Done> find_on_disk(const Context& context, store::Store::Found& found) {
  const store::InquiryPtr inquiry = context.services.cache.ask_disk(context.request.key());
  if (!inquiry) co_return Done{};
  const bool answered = co_await inquiry->wait(context.job);
  found.entry = context.services.cache.find(context.request, context.caller.is_relayed()).entry;
  if (found.entry) co_return Done{};
  if (!answered) {
    found.ticket = store::Ticket::Void;  // A new reply would take the place of whatever the disk has.
    co_return Done{};
  }
  // Memory had no room for it.
  const auto match =
      std::ranges::find_if(inquiry->entries, [&](const auto& one) { return one->matches(context.request); });
  if (match != inquiry->entries.end()) found.entry = *match;
  co_return Done{};
}

Task<store::FetchOutcome> wait_for_leader(const Context& context, store::FetchWaiter& waiter) {
  const auto uncount = [](std::uint64_t* count) { --*count; };
  const std::unique_ptr<std::uint64_t, decltype(uncount)> even_if_the_client_leaves(
      &++context.services.cache_waiters);
  co_return co_await waiter.wait(context.job);
}

rfc9111::Directives directives_of(const Context& context) {
  const http::Request& request = context.request;
  rfc9111::Directives asked = rfc9111::Directives::of(request);
  asked.is_strict = request.is_strict();
  asked.reloads = request.has(http::Name::Pragma) && request.has_member(http::Name::Pragma, "no-cache") &&
                  (asked.no_cache || !request.has(http::Name::CacheControl));
  asked.no_cache |= asked.reloads;
  if (const auto& rules = context.config->cache.rules; !rules.empty()) {
    const CacheRule& rule = rule_for(rules, request.url);
    asked.ruled_lifetime = rule.lifetime_seconds;
    asked.no_store |= !rule.store;
  }
  return asked;
}

http::Failure not_cached() {
  return {504, "proxy_internal_response", "the request says only-if-cached, and the cache cannot answer it"};
}

bool is_for_the_cache(const Context& context) {
  const http::Request& request = context.request;
  const Config::Cache& settings = context.config->cache;
  // A protected request takes its conditions to the origin in any case.
  const bool has_condition_for_origin = (request.has(http::Name::IfUnmodifiedSince) ||
                                         (request.has(http::Name::IfMatch) && !request.is_strict())) &&
                                        !request.is_protected;
  const sites::Site* site = context.site();
  return settings.enabled && (request.is_get() || request.is_head()) && !request.framing.has_body() &&
         !has_condition_for_origin && !request.has(http::Name::Upgrade) &&
         (settings.rules.empty() || rule_for(settings.rules, request.url).store) &&
         (site == nullptr || site_allows_caching(*site, request) || is_collapsed(*site, request));
}

Task<Result<Answer>> answer_alone(const Context& context, upstream::InterimSink& interim) {
  const http::Request& request = context.request;
  const rfc9111::Directives asked = directives_of(context);
  if (!site_allows_caching(context.site_rules(), request)) return pass_cache(context, interim);
  // A HEAD asks whether the file is there now, as before a push, and costs the origin little.
  if (!request.is_protected)
    return request.is_head() && !asked.only_if_cached ? pass_cache(context, interim)
                                                      : answer_publicly(context, interim);
  const bool has_several_ranges =
      request.count(http::Name::Range) > 1 || request.get(http::Name::Range).find(',') != Bytes::npos;
  return request.is_get() && !has_several_ranges && !asked.no_store ? answer_protected(context, interim)
                                                                    : pass_cache(context, interim);
}

Task<Result<Answer>> answer_through_cache(const Context& context, upstream::InterimSink& interim) {
  if (!context.request.is_strict()) return answer_publicly(context, interim);
  return is_collapsed(context.site_rules(), context.request) ? answer_collapsed(context, interim)
                                                             : answer_alone(context, interim);
}

}  // namespace proxy::lookup
