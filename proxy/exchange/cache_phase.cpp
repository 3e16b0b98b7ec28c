// Decides between the cache, another request's fetch and a fetch of our own, and stores what comes.
#include "proxy/cache/conditional.hpp"
#include "proxy/exchange/exchange.hpp"
#include "proxy/exchange/filler.hpp"
#include "proxy/io/absent_channel.hpp"
#include "proxy/server/worker.hpp"

namespace proxy {
namespace {

using http::Name;
using log::CacheResult;
using Use = cache::Entry::Use;

// After this many fetches that brought us nothing, waiting for another would only queue us up.
constexpr int kWaitsMax = 2;

// The cache key of a Location on the request's own host; empty for any other.
std::string same_origin_key(const http::Url& base, Bytes reference) {
  std::string absolute(reference);
  if (reference.starts_with("//")) {
    absolute = http::join("http:", reference);
  } else if (reference.find("://") == Bytes::npos) {
    const Bytes path = base.path.substr(0, base.path.find('?'));
    absolute =
        http::join("http://", base.endpoint,
                   reference.starts_with('/') ? Bytes{} : path.substr(0, path.rfind('/') + 1), reference);
  }
  http::Url url;
  return !reference.empty() && !url.parse_absolute(absolute) && url.endpoint == base.endpoint ? url.key : "";
}

}  // namespace

bool Exchange::is_cacheable_request() const {
  constexpr http::NameSet kForTheOrigin{Name::IfMatch, Name::IfUnmodifiedSince, Name::Upgrade};
  return config_->cache.enabled && (request_.is_get() || request_.is_head()) &&
         !request_.framing.has_body() && !request_.present.overlaps(kForTheOrigin);
}

bool Exchange::adopt(cache::EntryPtr entry) {
  const bool permitted =
      entry && (!entry->origin || verdict_on(*entry->origin).kind == access::Verdict::Allow);
  state_.cursor = permitted ? entry->body->open() : cache::Body::Cursor{};
  state_.entry = state_.cursor ? std::move(entry) : nullptr;
  return state_.entry != nullptr;
}

Task Exchange::answer_with_cache() {
  cache::Store& store = worker_.shared.cache;
  cache::Directives& asked = state_.asked;
  if (request_.has(Name::CacheControl)) {
    asked = cache::Directives::of(request_);
  } else {
    asked.no_cache = request_.has_member(Name::Pragma, "no-cache");
  }
  for (int waits = 0;;) {
    cache::Store::Found found = store.find(request_);
    const cache::Entry* seen = found.entry.get();
    const Use use =
        adopt(std::move(found.entry)) ? state_.entry->use_for(asked, loop().unix_ms()) : Use::MustValidate;
    if (use != Use::MustValidate) {
      state_.record.cache = waits > 0 ? CacheResult::Collapsed : CacheResult::Hit;
      if (use == Use::StaleWhileRevalidating) refresh_in_background();
      co_return co_await serve_stored();
    }
    state_.record.cache = CacheResult::Miss;
    if (asked.only_if_cached)
      co_return fail({504, "proxy_internal_response",
                      "the request says only-if-cached, and the cache cannot answer it"});
    // Only a plain request brings a reply that is of use to others.
    constexpr http::NameSet kSpecial{Name::Range, Name::Authorization, Name::IfNoneMatch,
                                     Name::IfModifiedSince};
    const bool plain =
        request_.is_get() && !asked.no_store && !asked.no_cache && !request_.present.overlaps(kSpecial);
    if (!plain || found.unshared || waits == kWaitsMax || (waits > 0 && seen != nullptr)) break;
    cache::Store::Turn turn = store.take_turn(request_, seen);
    state_.lead = std::move(turn.lead);
    if (!turn.wait_for && !turn.changed) break;
    const bool present = co_await await_fetch(turn.wait_for.get());
    if (!present) co_return false;
    ++waits;
  }
  co_return co_await fetch_for_cache();
}

Task Exchange::await_fetch(cache::Fetch* fetch) {
  Alarm alarm(*this);
  ++worker_.counters.cache_waiters;
  while (fetch != nullptr && client_->error() == 0) {
    fetch->beacon.subscribe(alarm);
    if (fetch->settled) break;
    co_await wait(kNever);  // The leader's own timeouts bound this.
  }
  --worker_.counters.cache_waiters;
  co_return client_->error() == 0;
}

Task Exchange::fetch_for_cache() {
  cache::Store& store = worker_.shared.cache;
  state_.validating = state_.entry && state_.entry->has_validator();
  const bool answered = co_await fetch();
  if (!answered && (!state_.failure || state_.failure->status < 500)) co_return false;
  const bool origin_failed =
      !answered || response_.status == 500 || (response_.status >= 502 && response_.status <= 504);
  if (origin_failed && state_.entry &&
      state_.entry->may_cover_error(state_.asked, loop().unix_ms(), answered)) {
    state_.failure.reset();
    state_.upstream.reset();
    state_.lead.reset();
    state_.record.cache = CacheResult::Stale;
    co_return co_await serve_stored();
  }
  if (!answered) co_return false;
  if (state_.validating && response_.status == 304) {
    refresh_entry();
    co_return co_await serve_stored();
  }
  const cache::EntryPtr older = std::exchange(state_.entry, nullptr);
  if (older) state_.record.cache = CacheResult::Changed;
  if (start_storing()) co_return co_await serve_stored();
  if (older && (response_.status == 200 || response_.status == 404 || response_.status == 410))
    store.remove(request_.url.key, older->body.get());
  if (state_.lead) store.mark_unshared(request_.url.key);
  state_.lead.reset();
  co_return co_await relay_response();
}

void Exchange::refresh_entry() {
  cache::Store& store = worker_.shared.cache;
  const cache::EntryPtr older = state_.entry;
  auto entry = std::make_shared<cache::Entry>(request_, response_,
                                              cache::Timing{state_.requested_ms, loop().unix_ms()},
                                              config_->http.via_name, older.get());
  entry->body = older->body;
  entry->origin = older->origin;
  // A 304 for another tag speaks of another body, so ours is served as it was.
  const Bytes tag = response_.get(Name::ETag);
  if (tag.empty() || !older->response.has(Name::ETag) ||
      cache::is_same_tag(tag, older->response.get(Name::ETag)))
    state_.entry = entry;
  const bool keep = state_.entry == entry && cache::is_storable(request_, {}, entry->response) &&
                    older->body->state() != cache::Body::State::Failed;
  keep ? store.insert(request_, entry) : store.remove(request_.url.key, older->body.get());
  state_.record.cache = CacheResult::Revalidated;
  state_.lead.reset();
  if (response_.keep_alive) worker_.upstreams.give(std::move(state_.upstream), config_->upstream);
}

bool Exchange::start_storing() {
  constexpr std::size_t kFirstBlockBytes = 4096;
  if (!config_->cache.enabled || upload_) return false;
  if (request_.method == "POST") {
    // Such a reply may answer later GETs only if it says that it is this URL's content (RFC 9110,
    // section 9.3.3).
    if (response_.status != 200 ||
        same_origin_key(request_.url, response_.get(Name::ContentLocation)) != request_.url.key)
      return false;
    state_.asked = cache::Directives::of(request_);
  } else if (!request_.is_get() || !is_cacheable_request()) {
    return false;
  }
  if (!cache::is_storable(request_, state_.asked, response_)) return false;
  const http::Framing framing = response_.framing;
  const auto length = framing.kind <= http::Framing::Length ? std::optional(framing.length) : std::nullopt;
  const std::size_t capacity = length.value_or(kFirstBlockBytes);
  cache::Store& store = worker_.shared.cache;
  cache::Charge charge =
      capacity <= config_->cache.object_bytes_max ? store.charge(capacity) : cache::Charge{};
  if (!charge) return false;

  auto entry = std::make_shared<cache::Entry>(
      request_, response_, cache::Timing{state_.requested_ms, loop().unix_ms()}, config_->http.via_name);
  entry->body = std::make_shared<cache::Body>(length, capacity, std::move(charge));
  if (parent() == nullptr) entry->origin = state_.upstream->address;
  if (!store.insert(request_, entry)) return false;
  state_.cursor = entry->body->open();
  state_.entry = entry;
  state_.stored = true;
  state_.lead.reset();
  Filler::launch(worker_, std::move(state_.upstream), response_, request_.url.key, entry->body);
  return true;
}

void Exchange::invalidate() {
  if (!config_->cache.enabled || request_.is_safe() || request_.is_connect() || response_.status >= 400)
    return;
  cache::Store& store = worker_.shared.cache;
  store.remove(request_.url.key);
  for (const Name name : {Name::Location, Name::ContentLocation}) {
    if (response_.has(name)) store.remove(same_origin_key(request_.url, response_.get(name)));
  }
}

void Exchange::refresh_in_background() {
  state_.record.cache = CacheResult::Stale;
  auto lead = request_.is_get() ? worker_.shared.cache.take_turn(request_, state_.entry.get()).lead : nullptr;
  if (!lead) return;
  Exchange& refresher = worker_.take_exchange();
  refresher.absent_client_ = std::make_unique<AbsentChannel>(loop());
  refresher.client_ = refresher.absent_client_.get();
  refresher.begin();
  refresher.request_.gather(request_.text);
  refresher.check_request();
  refresher.state_.record.client = state_.record.client;
  refresher.state_.login = state_.login;
  refresher.state_.lead = std::move(lead);
  refresher.adopt(state_.entry);
  refresher.start(refresher.fetch_for_cache());
}

}  // namespace proxy
