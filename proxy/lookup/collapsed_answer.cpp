// Answers a GET or HEAD whose reply, where it is all in its head, equal requests may share.
#include "proxy/lookup/find_or_lead.hpp"
#include "proxy/lookup/store_reply.hpp"
#include "proxy/permission/expiry.hpp"
#include "proxy/permission/permission.hpp"
#include "proxy/sites/key.hpp"

namespace proxy::lookup {
namespace {

// Such as a commit's, so that it leads to the same file for good.
bool names_a_hash(Bytes path) {
  constexpr std::size_t kDigitsMin = 40;
  while (!path.empty()) {
    const Bytes segment = http::take_until(path, '/');
    if (segment.size() >= kDigitsMin && segment.find_first_not_of("0123456789abcdef") == Bytes::npos)
      return true;
  }
  return false;
}

// Only a reply that is all in its head.
void remember_reply(const Context& context, const std::string& key, const upstream::Fetch& fetch,
                    TimePoint asked_at, TimePoint until) {
  const http::Response& reply = fetch.response();
  const bool redirects = reply.status / 100 == 3 && reply.has(http::Name::Location);
  const bool describes = context.request.is_head() && (reply.status == 200 || reply.status == 404);
  if (!redirects && !describes) return;
  const Loop& loop = context.job.loop();
  Bytes query = reply.get(http::Name::Location);
  http::take_until(query, '?');
  // The client needs time to follow it.
  if (const auto expiry = permission::expiry_of_query(query))
    until = std::min(
        until, loop.now() +
                   std::chrono::seconds(std::clamp<std::time_t>(*expiry - loop.unix_seconds(), 0, 7200)) / 2);
  const auto entry = make_entry(context, fetch, nullptr);
  entry->body = std::make_shared<store::Body>(store::ObjectKey{.version = {.length = context.request.is_head() ? reply.declared_length : 0}});
  entry->origin = fetch.origin();
  context.services.grants.add(key, {entry, {}, {}, asked_at, until}, loop.now());
}

class CollapsedRequest {
 public:
  CollapsedRequest(const Context& context, upstream::InterimSink& interim) : context_(context), interim_(interim) {}

  Step find(const Round& /*round*/) {
    if (asked_.reloads) co_return std::nullopt;
    const permission::Grant shared = context_.services.grants.find(key_, arrived_, !asked_.no_cache, context_.job.loop().now());
    store::Stored stored = open_stored(context_, shared.head);
    if (!stored.entry) co_return std::nullopt;
    context_.trail.cache = log::CacheResult::Collapsed;
    co_return Answer{.stored = std::move(stored), .granted = rfc9111::Slice{}};
  }

  // The question that is under way began too early for us, so the one to share is the next.
  [[nodiscard]] std::string queue(const Round& round) const { return asked_.reloads || round.waits == 2 ? "" : key_; }

  Task<Result<Answer>> lead(Round& /*round*/) {
    const sites::Site& site = context_.site_rules();
    const http::Request& request = context_.request;
    const TimePoint asked_at = Clock::now();
    const Duration life =
        names_a_hash(sites::BareUrl(site, request.url).path)
            ? permission::grant_life(site, request, context_.job.loop().unix_ms(), context_.config->https.grant_life)
            : Duration{};
    Result<Answer> answer = co_await answer_alone(context_, interim_);
    if (answer && answer->fetch) remember_reply(context_, key_, *answer->fetch, asked_at, asked_at + life);
    co_return std::move(answer);
  }

 private:
  const Context& context_;
  upstream::InterimSink& interim_;
  const std::string key_ = "reply " + permission::grant_key(context_.request);
  const rfc9111::Directives asked_ = directives_of(context_);
  const TimePoint arrived_ = Clock::now();
};

}  // namespace

Task<Result<Answer>> answer_collapsed(const Context& context, upstream::InterimSink& interim) {
  return find_or_lead<CollapsedRequest>(context, interim);
}

}  // namespace proxy::lookup
