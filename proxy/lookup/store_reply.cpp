#include "proxy/lookup/store_reply.hpp"

#include "proxy/context/members.hpp"
#include "proxy/lookup/home.hpp"
#include "proxy/lookup/look_up.hpp"
#include "proxy/lookup/probe.hpp"
#include "proxy/permission/signed_range.hpp"
#include "proxy/rfc9111/conditional.hpp"
#include "proxy/rfc9111/version.hpp"
#include "proxy/sites/key.hpp"
#include "proxy/upkeep/discard.hpp"
#include "proxy/upkeep/writes.hpp"

namespace proxy::lookup {
namespace {

using Outcome = store::FetchOutcome;

bool is_server_failure(int status) { return status == 500 || (status >= 502 && status <= 504); }
// It says nothing of whether the next reply can be shared.
bool is_passing_trouble(int status) {
  return status >= 500 || status == 408 || status == 412 || status == 416 || status == 429;
}

Answer answer_stale(const Context& context, store::Stored stale) {
  context.trail.cache = log::CacheResult::Stale;
  context.trail.fetch.is_cut_off = true;
  return {.stored = std::move(stale)};
}

// By a 304, or by the reply to a probe, which has a whole head of its own.
Fetched revalidate(const Context& context, Miss miss, const upstream::Fetch& fetch) {
  const store::EntryPtr older = miss.stale.entry;
  const auto entry = make_entry(context, fetch, fetch.response().status == 304 ? older.get() : nullptr);
  miss.stamp(*entry);
  entry->body = older->body;
  entry->origin = older->origin;
  // A 304 for another tag speaks of another body, so ours is served as it was.
  const Bytes tag = fetch.response().get(http::Name::ETag);
  const bool same = tag.empty() || !older->response.has(http::Name::ETag) ||
                    rfc9111::is_same_tag(tag, older->response.get(http::Name::ETag));
  if (same) miss.stale.entry = entry;
  store::Store& store = context.services.cache;
  const bool keep =
      same &&
      rfc9111::is_storable(context.request, {.ruled_lifetime = miss.asked->ruled_lifetime}, entry->response);
  const bool kept = keep && store.insert(context.request, entry, miss.ticket);
  if (!keep) store.remove(*older->body);
  context.trail.cache = log::CacheResult::Revalidated;
  return {answer_from_origin(context, std::move(miss.stale), fetch.response()),
          {kept ? Outcome::Stored : Outcome::FailedForNow}};
}

// Where a conditional GET would not do. An origin may send a 304 before it looks for a credential.
bool must_probe(const Context& context, const Miss& miss) {
  const store::EntryPtr& stale = miss.stale.entry;
  if (!stale || !miss.asked->is_strict || miss.asked->reloads || miss.by_home ||
      stale->response.status != 200)
    return false;
  const sites::Site& site = context.site_rules();
  return stale->may_be_private(*miss.asked) || stale->body->validator() == rfc9111::kNamedByPath ||
         site.head_checked_paths.matches(sites::BareUrl(site, context.request.url).path);
}

bool can_validate(const Miss& miss) {
  const store::EntryPtr& stale = miss.stale.entry;
  if (!stale || !stale->has_validator() || miss.asked->reloads || stale->may_be_private(*miss.asked))
    return false;
  // A file can change again within the second of its date.
  const Bytes strong = stale->body->validator();
  return !miss.asked->is_strict || stale->response.has(http::Name::ETag) ||
         (!strong.empty() && strong != rfc9111::kNamedByPath);
}

rfc9111::Part part_in(const upstream::Fetch& fetch) {
  if (fetch.is_head_only()) return {.length = fetch.response().declared_length};
  return rfc9111::part_of(fetch.response()).value_or(rfc9111::Part{});
}

// A whole reply replaces a whole body, even of its own version, which is how a client heals a bad copy.
bool replaces(const upstream::Fetch& fetch, bool striped, store::Body& stale) {
  const http::Response& reply = fetch.response();
  if (reply.status != 200 && reply.status != 206) return reply.status == 404 || reply.status == 410;
  const rfc9111::Version& version = stale.key().version;
  const bool is_same = !version.id.empty() && version.validator == rfc9111::strong_validator(reply) &&
                       version.length == part_in(fetch).length;
  return !is_same || (reply.status == 200 && !striped && stale.is_whole());
}

Task<bool> honours_ranges(const Context& context) {
  upstream::Progress progress;
  const upstream::Order order{.request = context.request,
                              .caller = context.caller,
                              .progress = progress,
                              .whole = true,
                              .extra_fields = "Range: bytes=0-0\r\n",
                              .drops_body = true};
  const Result<upstream::FetchPtr> fetch =
      co_await upstream::Fetch::start(context.job, context.services.upstream, context.config, order);
  co_return fetch && (*fetch)->response().status == 206;
}

bool shows_ranges_ignored(const http::Request& request, const http::Response& response,
                          const rfc9111::Part& part) {
  return response.status == 200 &&
         (http::equals_ignoring_case(response.combined("accept-ranges").value_or(""), "none") ||
          (!request.has(http::Name::IfRange) &&
           rfc9111::select_range(request, response, part.length.value_or(INT64_MAX)).first > 0));
}

Fetched pass_on(upstream::FetchPtr fetch, Outcome::Kind why) {
  return {Answer{.fetch = std::move(fetch)}, {why}};
}

// The answer has the fetch back if its reply was not stored.
Fetched keep_if_storable(const Context& context, const Miss& miss, upstream::FetchPtr fetch) {
  const http::Request& request = context.request;
  const http::Response& response = fetch->response();
  // Anyone on the path can forge the close that ends such a body.
  const bool may_be_cut = request.url.secure && response.framing.kind == http::Framing::UntilClose;
  if (request.is_head() || may_be_cut || !rfc9111::is_storable(request, *miss.asked, response)) {
    const auto why = is_passing_trouble(response.status) ? Outcome::FailedForNow : Outcome::NotShareable;
    return pass_on(std::move(fetch), why);
  }
  const auto entry = make_entry(context, *fetch, nullptr);
  return keep_reply(context, miss, std::move(fetch), entry, false);
}

Task<Done> invalidate(const Context& context, std::string url_text) {
  http::Url url;
  if (url.parse_absolute(url_text)) co_return Done{};
  co_return co_await upkeep::end_copies(context, url, upkeep::Change::Write);
}

Task<Answer> apply_changes(const Context& context, upstream::FetchPtr fetch) {
  using http::Name;
  const http::Request& request = context.request;
  const http::Response& response = fetch->response();
  store::Store& cache = context.services.cache;
  const std::string content = response.has(Name::ContentLocation)
                                  ? request.url.same_origin_key(response.get(Name::ContentLocation))
                                  : "";
  const std::string location =
      response.has(Name::Location) ? request.url.same_origin_key(response.get(Name::Location)) : "";
  co_await invalidate(context, request.url.key);
  if (!content.empty() && content != request.url.key) co_await invalidate(context, content);
  if (!location.empty() && location != request.url.key && location != content)
    co_await invalidate(context, location);
  // A POST's reply may answer later GETs only if it says that it is this URL's content (RFC 9110,
  // section 9.3.3). Its body may hold a credential, which a strict request must not risk.
  const bool is_content = request.method == "POST" && response.status == 200 && content == request.url.key;
  if (!is_content || fetch->has_streamed_request() || fetch->is_logged_in() || request.is_strict())
    co_return Answer{.fetch = std::move(fetch)};
  const rfc9111::Directives asked = directives_of(context);
  Fetched stored = keep_if_storable(context, {&asked, {}, cache.ticket(), Clock::now()}, std::move(fetch));
  co_return std::move(*stored.answer);
}

}  // namespace

std::shared_ptr<store::Entry> make_entry(const Context& context, const upstream::Fetch& fetch,
                                         const store::Entry* older) {
  const rfc9111::Timing timing{fetch.requested_ms(), context.job.loop().unix_ms()};
  return std::make_shared<store::Entry>(context.request, fetch.response(), timing,
                                        context.config->http.via_name, older);
}

Answer answer_from_origin(const Context& context, store::Stored stored, const http::Response& response) {
  Answer answer{
      .stored = std::move(stored), .from_origin = true, .origin_sent_age = response.has(http::Name::Age)};
  store::Entry::append_withheld(answer.own_fields, context.request, response);
  return answer;
}

Task<bool> is_for_stripes(const Context& context, const upstream::Fetch& fetch) {
  const http::Request& request = context.request;
  const http::Response& response = fetch.response();
  // A small public object comes whole from its home. A protected one has none, since each client must ask the
  // origin.
  // It is shared whenever what is not on its way already is worth a call.
  constexpr std::uint64_t kWorthACallBytes = 1024;
  const rfc9111::Part part = part_in(fetch);
  const std::uint64_t on_its_way = std::min(part.end.value_or(0) - part.first, kInFlightBytes);
  const bool is_large =
      part.length > (request.is_protected ? on_its_way + kWorthACallBytes : cluster::kSmallObjectBytesMax);
  const bool has_content = request.is_get() && (response.status == 200 || response.status == 206);
  if (!has_content || fetch.is_relayed() || !is_large || rfc9111::strong_validator(response).empty() ||
      !roster_for(context, fetch.origin()))
    co_return false;
  if (response.status == 206 ||
      (request.is_protected && permission::must_go_as_it_is(context.site_rules(), request)))
    co_return true;
  if (const auto units = response.combined("accept-ranges")) co_return http::list_contains(*units, "bytes");
  co_return co_await honours_ranges(context);
}

Fetched keep_reply(const Context& context, const Miss& miss, upstream::FetchPtr fetch,
                   const std::shared_ptr<store::Entry>& entry, bool striped) {
  using Opened = store::Store::Opened;
  const http::Request& request = context.request;
  const http::Response& response = fetch->response();
  store::Store& cache = context.services.cache;
  const rfc9111::Part part = part_in(*fetch);
  const bool can_ask_again = request.is_get() && (response.status == 200 || response.status == 206);
  rfc9111::Version version{std::string(can_ask_again ? rfc9111::strong_validator(response) : Bytes{}),
                           rfc9111::coding_of(entry->response), part.length};
  std::uint64_t bytes = part.end.value_or(0) - part.first;
  const store::ObjectKey key{std::string(request.key()), version.identify(entry->variant.digest())};
  const bool is_pinned = context.trail.pinned_object && !miss.asked->reloads &&
                         *context.trail.pinned_object == name_of_object(key);
  const bool takes_body = (!striped && !is_pinned) || (part.end && bytes <= kInFlightBytes && !fetch->done());
  // In memory, a copy that cannot be whole would only push out this member's own stripes.
  if (striped) bytes = part.length.value_or(0);
  if (striped && !cache.disks().empty()) bytes = rfc9111::select_range(request, entry->response, bytes).count;
  // Our rules may differ from those of the member that sent the head.
  const bool may_keep = !fetch->is_head_only() || rfc9111::is_storable(request, *miss.asked, response);
  entry->origin = fetch->origin();
  miss.stamp(*entry);
  Opened opened = cache.open_or_create({.key = key,
                                        .ticket = may_keep ? miss.ticket : store::Ticket::Void,
                                        .bytes = bytes,
                                        .object_bytes_max = context.config->cache.object_bytes_max,
                                        .request = &request,
                                        .head = entry,
                                        .arriving = takes_body ? std::optional(part) : std::nullopt,
                                        .furthest = furthest_source(context),
                                        .is_striped = striped});
  const Outcome::Kind outcome = opened.fate == Opened::Kept                 ? Outcome::Stored
                                : opened.fate == Opened::NotNow && may_keep ? Outcome::FailedForNow
                                                                            : Outcome::NotShareable;
  if (!striped && outcome != Outcome::Stored) return pass_on(std::move(fetch), outcome);
  if (!striped && shows_ranges_ignored(request, response, part)) entry->body->note_ranges_ignored();
  Answer answer = answer_from_origin(context, std::move(opened.stored), response);
  // A home's head may be of a version that has gone, which is best found out before the client has it.
  answer.newly_stored = outcome != Outcome::Stored || !fetch->is_head_only();
  if (takes_body) fill::take_reply(context, entry, std::move(opened.claim), std::move(fetch), miss.whole);
  return {std::move(answer), {outcome}};
}

Result<Answer> cover_failure(const Context& context, Miss& miss, const http::Failure& failure) {
  const store::EntryPtr& stale = miss.stale.entry;
  if (failure.status < 500 || !stale ||
      !stale->may_cover_error(*miss.asked, context.job.loop().unix_ms(), false))
    return failure;
  return answer_stale(context, std::move(miss.stale));
}

Task<Fetched> fetch_and_store(const Context& context, Miss miss, upstream::InterimSink* interim) {
  const store::EntryPtr& stale = miss.stale.entry;
  if (!context.config->cluster.members.empty())
    miss.is_registered = co_await upkeep::register_copy(context, miss.by_home, stale || !miss.is_unshared);
  Result<upstream::FetchPtr> fetch = nullptr;
  if (must_probe(context, miss)) {
    Result<Probed> probed = co_await probe_stored(context, *stale);
    if (probed && probed->kind == Probed::Confirmed)
      co_return revalidate(context, std::move(miss), *probed->fetch);
    fetch = probed ? Result<upstream::FetchPtr>(std::move(probed->fetch)) : probed.error();
  }
  const bool validating = can_validate(miss);
  const upstream::Order order{.request = context.request,
                              .caller = context.caller,
                              .progress = context.trail.fetch,
                              .interim = interim,
                              .validating = validating ? &stale->response : nullptr,
                              .whole = miss.whole};
  if (fetch && !*fetch) {
    Task<Result<upstream::FetchPtr>> fetching =
        miss.by_home ? fetch_by_home(context, order)
                     : upstream::Fetch::start(context.job, context.services.upstream, context.config, order);
    fetch = co_await fetching;
  }
  if (!fetch) {
    const http::Failure failure = fetch.error();
    Outcome outcome{failure.status == 504 ? Outcome::TimedOut : Outcome::FailedForNow, failure};
    co_return Fetched{cover_failure(context, miss, failure), std::move(outcome)};
  }
  const int status = (*fetch)->response().status;
  if (is_server_failure(status) && stale &&
      stale->may_cover_error(*miss.asked, context.job.loop().unix_ms(), true))
    co_return Fetched{answer_stale(context, std::move(miss.stale)), Outcome{}};
  if (validating && status == 304) co_return revalidate(context, std::move(miss), **fetch);
  bool striped = (*fetch)->is_head_only();
  if (!striped && !context.config->cluster.members.empty() &&
      rfc9111::is_storable(context.request, *miss.asked, (*fetch)->response()))
    striped = co_await is_for_stripes(context, **fetch);
  if (stale) {
    context.trail.cache = log::CacheResult::Changed;
    // First, so that the old body's memory is free for the new.
    if (replaces(**fetch, striped, *stale->body)) context.services.cache.remove(*stale->body);
    miss.stale = {};
  }
  if (miss.asked->reloads && context.request.is_get() && (status == 200 || status == 206))
    co_await upkeep::make_way_for_reload(context, (*fetch)->response(), striped && !(*fetch)->is_relayed());
  if (!striped) co_return keep_if_storable(context, miss, std::move(*fetch));
  const auto entry = make_entry(context, **fetch, nullptr);
  co_return keep_reply(context, miss, std::move(*fetch), entry, true);
}

Task<Result<Answer>> answer_past_cache(const Context& context, const upstream::Order& order) {
  Result<upstream::FetchPtr> fetch =
      co_await upstream::Fetch::start(context.job, context.services.upstream, context.config, order);
  if (!fetch) co_return fetch.error();
  const http::Request& request = context.request;
  if (!context.config->cache.enabled || request.is_safe() || request.is_connect() ||
      (*fetch)->response().status >= 400)
    co_return Answer{.fetch = std::move(*fetch)};
  co_return co_await apply_changes(context, std::move(*fetch));
}

}  // namespace proxy::lookup
