#include "proxy/exchange/store_reply.hpp"

#include "proxy/cache/conditional.hpp"
#include "proxy/exchange/body_fill.hpp"

namespace proxy::exchange {
namespace {

using Outcome = cache::FillOutcome;

bool is_server_failure(int status) { return status == 500 || (status >= 502 && status <= 504); }
// It says nothing of whether the next reply can be shared.
bool is_passing_trouble(int status) { return status >= 500 || status == 408 || status == 429; }

std::shared_ptr<cache::Entry> make_entry(const Context& context, const upstream::Fetch& fetch,
                                         const cache::Entry* older) {
  const cache::Timing timing{fetch.requested_ms(), context.job.loop().unix_ms()};
  return std::make_shared<cache::Entry>(context.request, fetch.response(), timing,
                                        context.config->http.via_name, older);
}

Answer answer_from_origin(Stored stored, const http::Response& response) {
  Answer answer{
      .stored = std::move(stored), .from_origin = true, .origin_sent_age = response.has(http::Name::Age)};
  cache::Entry::append_withheld(answer.own_fields, response);
  return answer;
}

Answer answer_stale(const Context& context, Stored stale) {
  context.trail.cache = log::CacheResult::Stale;
  return {.stored = std::move(stale)};
}

Fetched revalidate(const Context& context, Miss miss, const upstream::Fetch& fetch) {
  const cache::EntryPtr older = miss.stale.entry;
  const auto entry = make_entry(context, fetch, older.get());
  entry->body = older->body;
  entry->origin = older->origin;
  // A 304 for another tag speaks of another body, so ours is served as it was.
  const Bytes tag = fetch.response().get(http::Name::ETag);
  const bool same = tag.empty() || !older->response.has(http::Name::ETag) ||
                    cache::is_same_tag(tag, older->response.get(http::Name::ETag));
  if (same) miss.stale.entry = entry;
  cache::Store& store = context.services.cache;
  const bool keep = same && cache::is_storable(context.request, {}, entry->response) &&
                    older->body->state() != cache::Body::State::Failed;
  const bool kept = keep && store.insert(context.request, entry, miss.ticket);
  if (!keep) store.remove(context.request.url.key, *older->body);
  context.trail.cache = log::CacheResult::Revalidated;
  return {answer_from_origin(std::move(miss.stale), fetch.response()),
          {kept ? Outcome::Stored : Outcome::FailedForNow}};
}

// The answer has the fetch back if its reply was not stored.
Fetched store(const Context& context, const cache::Directives& asked, cache::Ticket ticket,
              upstream::FetchPtr fetch) {
  constexpr std::size_t kFirstBlockBytes = 4096;
  const auto pass_on = [&fetch](Outcome::Kind why) {
    return Fetched{Answer{.fetch = std::move(fetch)}, {why}};
  };
  const http::Response& response = fetch->response();
  const auto length =
      response.framing.kind <= http::Framing::Length ? std::optional(response.framing.length) : std::nullopt;
  const std::size_t capacity = length.value_or(kFirstBlockBytes);
  const Config::Cache& limits = context.config->cache;
  if (context.request.is_head() || !cache::is_storable(context.request, asked, response) ||
      capacity > std::min(limits.object_bytes_max, limits.memory_bytes_max)) {
    return pass_on(is_passing_trouble(response.status) ? Outcome::FailedForNow : Outcome::NotShareable);
  }
  cache::Store& cache = context.services.cache;
  cache::Charge charge = cache.make_room(context.request.url.key, capacity);
  if (!charge) return pass_on(Outcome::FailedForNow);
  const auto entry = make_entry(context, *fetch, nullptr);
  entry->body = std::make_shared<cache::Body>(length, capacity, std::move(charge));
  entry->origin = fetch->origin();
  if (!cache.insert(context.request, entry, ticket)) return pass_on(Outcome::FailedForNow);
  Answer answer = answer_from_origin({entry, entry->body->open()}, response);
  answer.newly_stored = true;
  start_body_fill(context, entry, std::move(fetch));
  return {std::move(answer), {Outcome::Stored}};
}

Answer apply_changes(const Context& context, upstream::FetchPtr fetch) {
  using http::Name;
  const http::Request& request = context.request;
  const http::Response& response = fetch->response();
  if (!context.config->cache.enabled || request.is_safe() || request.is_connect() || response.status >= 400)
    return {.fetch = std::move(fetch)};
  cache::Store& cache = context.services.cache;
  cache.invalidate(request.url.key);
  const std::string content = response.has(Name::ContentLocation)
                                  ? request.url.same_origin_key(response.get(Name::ContentLocation))
                                  : "";
  if (!content.empty()) cache.invalidate(content);
  if (response.has(Name::Location))
    cache.invalidate(request.url.same_origin_key(response.get(Name::Location)));
  // A POST's reply may answer later GETs only if it says that it is this URL's content (RFC 9110,
  // section 9.3.3).
  const bool is_content = request.method == "POST" && response.status == 200 && content == request.url.key;
  if (!is_content || fetch->has_streamed_request() || fetch->is_logged_in())
    return {.fetch = std::move(fetch)};
  Fetched stored =
      store(context, cache::Directives::of(request), cache.find(request).ticket, std::move(fetch));
  return std::move(*stored.answer);
}

}  // namespace

Result<Answer> cover_failure(const Context& context, Miss miss, const http::Failure& failure) {
  const cache::EntryPtr& stale = miss.stale.entry;
  if (failure.status < 500 || !stale ||
      !stale->may_cover_error(miss.asked, context.job.loop().unix_ms(), false))
    return failure;
  return answer_stale(context, std::move(miss.stale));
}

Task<Fetched> fetch_and_store(const Context& context, Miss miss, upstream::InterimSink* interim) {
  const cache::EntryPtr& stale = miss.stale.entry;
  const bool validating = stale && stale->has_validator();
  const upstream::Order order{.request = context.request,
                              .caller = context.caller,
                              .progress = context.trail.fetch,
                              .interim = interim,
                              .validating = validating ? &stale->response : nullptr,
                              .whole = miss.whole};
  Result<upstream::FetchPtr> fetch =
      co_await upstream::Fetch::start(context.job, context.services.upstream, context.config, order);
  if (!fetch) {
    const http::Failure failure = fetch.error();
    Outcome outcome{failure.status == 504 ? Outcome::TimedOut : Outcome::FailedForNow, failure};
    co_return Fetched{cover_failure(context, std::move(miss), failure), std::move(outcome)};
  }
  const int status = (*fetch)->response().status;
  if (is_server_failure(status) && stale &&
      stale->may_cover_error(miss.asked, context.job.loop().unix_ms(), true))
    co_return Fetched{answer_stale(context, std::move(miss.stale)), Outcome{}};
  if (validating && status == 304) co_return revalidate(context, std::move(miss), **fetch);
  if (stale) {
    context.trail.cache = log::CacheResult::Changed;
    // First, so that the old body's memory is free for the new.
    if (status == 200 || status == 404 || status == 410)
      context.services.cache.remove(context.request.url.key, *stale->body);
    miss.stale = {};
  }
  co_return store(context, miss.asked, miss.ticket, std::move(*fetch));
}

Task<Result<Answer>> answer_past_cache(const Context& context, const upstream::Order& order) {
  Result<upstream::FetchPtr> fetch =
      co_await upstream::Fetch::start(context.job, context.services.upstream, context.config, order);
  if (!fetch) co_return fetch.error();
  co_return apply_changes(context, std::move(*fetch));
}

}  // namespace proxy::exchange
