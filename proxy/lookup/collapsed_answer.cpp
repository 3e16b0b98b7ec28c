// Answers a request on a path where a site limits how many it may be sent. Equal requests, with equal
// credentials, share one short reply. In a cluster they meet at one member.
#include "proxy/context/members.hpp"
#include "proxy/fill/verdict.hpp"
#include "proxy/io/errand.hpp"
#include "proxy/lookup/find_or_lead.hpp"
#include "proxy/lookup/home.hpp"
#include "proxy/lookup/store_reply.hpp"
#include "proxy/permission/expiry.hpp"
#include "proxy/permission/permission.hpp"
#include "proxy/sites/key.hpp"

namespace proxy::lookup {
namespace {

constexpr std::uint64_t kSharedBodyBytesMax = std::uint64_t{1} << 20;

std::shared_ptr<store::Body> body_of_length(std::optional<std::uint64_t> length) {
  return std::make_shared<store::Body>(store::ObjectKey{.version = {.length = length}});
}

// Takes it from a fetch into memory.
class Gathering final : public BodySink {
 public:
  explicit Gathering(std::size_t length) : piece(std::make_shared<store::Piece>(length, store::Charge())) {}
  void take_from(BodySource& source) override {
    filled_ += source.read({piece->data() + filled_, piece->capacity() - filled_});
  }
  void finish(Bytes /*trailers*/) override {}

  std::shared_ptr<store::Piece> piece;

 private:
  std::size_t filled_ = 0;
};

// The client needs time to follow a signed link.
Duration time_to_follow(const http::Response& reply, std::time_t now) {
  Bytes query = reply.get(http::Name::Location);
  http::take_until(query, '?');
  const auto expiry = permission::expiry_of_query(query);
  return expiry ? std::chrono::seconds(std::clamp<std::time_t>(*expiry - now, 0, 7200)) / 2 : Duration::max();
}

class CollapsedRequest {
 public:
  CollapsedRequest(const Context& context, upstream::InterimSink& interim)
      : context_(context), interim_(interim) {}

  Step find(const Round& /*round*/) {
    if (asked_.reloads) co_return std::nullopt;
    const permission::Grant shared = grants_.find(key_, arrived_, !asked_.no_cache, loop_.now());
    store::Stored stored = open_stored(context_, shared.head);
    if (!stored.entry) co_return std::nullopt;
    context_.trail.cache = log::CacheResult::Collapsed;
    co_return Answer{.stored = std::move(stored), .granted = rfc9111::Slice{}};
  }

  // The question that is under way began too early for us, so the one to share is the next.
  [[nodiscard]] std::string queue(const Round& round) const {
    return home_ || asked_.reloads || round.waits == 2 ? "" : key_;
  }

  Task<Result<Answer>> lead(Round& /*round*/) {
    if (upstream::FetchPtr fetch = co_await ask_home()) co_return Answer{.fetch = std::move(fetch)};
    const std::string quota = permission::quota_key(request_);
    co_await context_.job.sleep_until(grants_.paused_until(quota));
    const TimePoint asked_at = Clock::now();
    Result<Answer> answer = co_await answer_alone(context_, interim_);
    if (answer && answer->fetch && answer->fetch->response().status == 429)
      pause_all(quota, answer->fetch->response());
    if (answer && answer->fetch && has_short_body(answer->fetch->response()))
      answer = co_await gather(std::move(answer->fetch));
    if (const store::EntryPtr reply = answer ? reply_to_share(*answer) : nullptr) {
      const Duration life = names_a_hash(context_)
                                ? permission::grant_life(context_.site_rules(), request_, loop_.unix_ms(),
                                                         context_.config->https.grant_life)
                                : Duration{};
      const TimePoint until =
          asked_at + std::min(life, time_to_follow(reply->response, loop_.unix_seconds()));
      grants_.add(key_, {reply, {}, {}, asked_at, until}, loop_.now());
    }
    co_return std::move(answer);
  }

 private:
  // Null if it is this member.
  [[nodiscard]] cluster::MemberPtr find_home() const {
    if (context_.caller.is_relayed() || asked_.reloads || asked_.only_if_cached ||
        request_.has(http::Name::Range))
      return nullptr;
    const cluster::RosterPtr roster = roster_for(context_, request_.url);
    return roster ? home_among(context_.services, *roster, key_) : nullptr;
  }

  // Null if this member must ask for itself.
  Task<upstream::FetchPtr> ask_home() {
    if (!home_) co_return nullptr;
    context_.trail.cache = log::CacheResult::Miss;
    const upstream::Order order{
        .request = request_, .caller = context_.caller, .progress = context_.trail.fetch};
    upstream::FetchPtr fetch = co_await fetch_shared_reply(context_, home_, order);
    // The origin may go by the address that asks.
    if (fetch && fetch->response().status == 403) fetch.reset();
    co_return std::move(fetch);
  }

  void pause_all(const std::string& quota, const http::Response& refusal) {
    const Duration pause = fill::pause_asked_by(refusal, loop_.unix_seconds());
    if (pause == Duration::zero() || !grants_.pause(quota, loop_.now() + pause, loop_.now())) return;
    const cluster::RosterPtr roster = roster_for(context_, request_.url);
    if (!roster) return;
    const cluster::Question news{.kind = cluster::Question::Pause,
                                 .key = quota,
                                 .known_ms = static_cast<std::uint64_t>(pause / Milliseconds(1))};
    Services& services = context_.services;
    start_errand(services.loop, services.jobs,
                 [&services, roster, news](Job& job) { return services.peers.tell_all(job, roster, news); });
  }

  [[nodiscard]] bool has_short_body(const http::Response& reply) const {
    return request_.is_get() && !request_.has(http::Name::Range) && reply.status == 200 &&
           reply.framing.kind == http::Framing::Length && reply.framing.length <= kSharedBodyBytesMax;
  }

  Task<Result<Answer>> gather(upstream::FetchPtr fetch) {
    const std::uint64_t length = fetch->response().framing.length;
    sdp::Budget& budget = context_.job.loop().budget();
    if (!budget.grow(length)) co_return Answer{.fetch = std::move(fetch)};
    const store::Charge while_it_comes(budget, length);
    Gathering gathering(length);
    const bool is_whole = co_await move_body(context_.job, *fetch, gathering);
    if (!is_whole) co_return http::bad_reply("the connection ended before the reply did");
    const auto entry = make_entry(context_, *fetch, nullptr);
    entry->body = body_of_length(length);
    if (length > 0) entry->body->add({0, length, store::Segment::Kept, gathering.piece});
    entry->origin = fetch->origin();
    Answer answer = answer_from_origin(context_, {entry, store::Cursor(*entry->body)}, fetch->response());
    answer.granted = rfc9111::Slice{};
    co_return std::move(answer);
  }

  // Null unless it is all in its head, or its body is short and in hand.
  [[nodiscard]] store::EntryPtr reply_to_share(const Answer& answer) const {
    if (const store::EntryPtr& stored = answer.stored.entry) {
      if (request_.has(http::Name::Range) || context_.trail.cache == log::CacheResult::Hit ||
          context_.trail.cache == log::CacheResult::Stale ||
          stored->body->length().value_or(UINT64_MAX) > kSharedBodyBytesMax)
        return nullptr;
      const auto entry = std::make_shared<store::Entry>(answer.head().saved());
      entry->body = stored->body;
      entry->origin = stored->origin;
      return entry;
    }
    const http::Response& reply = answer.fetch->response();
    const bool redirects = reply.status / 100 == 3 && reply.has(http::Name::Location);
    const bool describes = request_.is_head() && (reply.status == 200 || reply.status == 404);
    if (!redirects && !describes) return nullptr;
    const auto entry = make_entry(context_, *answer.fetch, nullptr);
    entry->body = body_of_length(request_.is_head() ? reply.declared_length : 0);
    entry->origin = answer.fetch->origin();
    return entry;
  }

  const Context& context_;
  upstream::InterimSink& interim_;
  const http::Request& request_ = context_.request;
  const Loop& loop_ = context_.job.loop();
  permission::Grants& grants_ = context_.services.grants;
  const std::string key_ = "reply " + permission::grant_key(request_);
  const rfc9111::Directives asked_ = directives_of(context_);
  const TimePoint arrived_ = Clock::now();
  const cluster::MemberPtr home_ = find_home();
};

}  // namespace

bool names_a_hash(const Context& context) {
  constexpr std::size_t kDigitsMin = 40;
  const std::string bare = sites::BareUrl(context.site_rules(), context.request.url).path;
  for (Bytes path = bare; !path.empty();) {
    const Bytes segment = http::take_until(path, '/');
    if (segment.size() >= kDigitsMin && segment.find_first_not_of("0123456789abcdef") == Bytes::npos)
      return true;
  }
  return false;
}

Task<Result<Answer>> answer_collapsed(const Context& context, upstream::InterimSink& interim) {
  return find_or_lead<CollapsedRequest>(context, interim);
}

}  // namespace proxy::lookup
