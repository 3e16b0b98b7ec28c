#include "proxy/exchange/protected_answer.hpp"

#include "proxy/cache/version.hpp"
#include "proxy/exchange/look_up.hpp"
#include "proxy/exchange/striping.hpp"
#include "proxy/permission/expiry.hpp"
#include "proxy/permission/permission.hpp"

namespace proxy::exchange {
namespace {

// Those whom we wait for may each be refused, and then it is someone else's turn.
constexpr int kTurnsWaitedMax = 4;
constexpr Duration kProbeBytePatience = Milliseconds(200);

permission::Version version_of(const cache::Entry& entry) {
  return {entry.response, entry.body->validator(), entry.body->length()};
}

// Any other answer might be about the range that we put in.
bool stands_for_any_range(int status) { return status == 401 || status == 429 || status >= 500; }

// So that the connection can go back to the pool.
Task<Done> read_probed_byte(Job& job, upstream::Fetch& fetch) {
  const TimePoint deadline = job.loop().now() + kProbeBytePatience;
  while (fetch.response().status == 206 && fetch.limit(2) == 1 && fetch.problem() == nullptr &&
         !job.expired(deadline)) {
    if (fetch.read(job.loop().decode_scratch()) == 0) co_await job.wait(deadline);
  }
  co_return Done{};
}

class ProtectedRequest {
 public:
  ProtectedRequest(const Context& context, const sites::Site& site, upstream::InterimSink& interim)
      : context_(context),
        request_(context.request),
        store_(context.services.cache),
        site_(site),
        interim_(interim),
        asked_(directives_of(context)),
        grant_key_(permission::grant_key(request_)) {}

  Task<Result<Answer>> answer() {
    std::optional<cache::FillOwner> duty;  // Others wait until this ends.
    for (int waits = 0;; ++waits) {
      cache::Store::Found found = store_.find(request_);
      if (const auto inquiry = found.entry ? nullptr : store_.ask_disk(request_.key()))
        found.entry = co_await find_on_disk(context_, *inquiry);
      stored_ = open_stored(std::move(found.entry), context_.caller);
      ticket_ = found.ticket;
      unshared_ = found.unshared;
      if (cache::EntryPtr head = remembered_head()) {
        context_.trail.cache = log::CacheResult::Hit;
        co_return Answer{.stored = std::move(stored_), .own_head = std::move(head)};
      }
      context_.trail.cache = log::CacheResult::Miss;
      if (asked_.only_if_cached) co_return not_cached();
      // Anyone's fetch may bring the bytes, but only an equal request's can bring the grant.
      const bool worth_waiting =
          stored_.entry ? takes_grants() && grant_life() > Duration{} : !found.unshared;
      if (duty || !worth_waiting || waits >= kTurnsWaitedMax) break;
      auto role = store_.fills.start_or_join(stored_.entry ? Bytes(grant_key_) : request_.key());
      if (auto* owner = std::get_if<cache::FillOwner>(&role)) {
        duty.emplace(std::move(*owner));  // The last owner may have ended since our look, so look again.
      } else {
        co_await wait_for_fill(context_, std::get<cache::FillWaiter>(role));
      }
    }
    grant_until_ = context_.job.loop().now() + grant_life();
    std::optional<Result<Answer>> probed = co_await probe();
    if (probed) co_return std::move(*probed);
    co_return co_await ask_as_it_is();
  }

 private:
  [[nodiscard]] bool takes_grants() const { return !asked_.no_cache && asked_.max_age != 0; }
  [[nodiscard]] Duration grant_life() const {
    return permission::grant_life(site_, request_, context_.job.loop().unix_ms(),
                                  context_.config->https.grant_life);
  }

  [[nodiscard]] cache::EntryPtr remembered_head() const {
    if (!stored_.entry || !takes_grants()) return nullptr;
    const permission::Grant grant = context_.services.grants.find(grant_key_, Clock::now());
    return grant.body.lock() == stored_.entry->body ? grant.head : nullptr;
  }

  [[nodiscard]] upstream::Order order(Bytes extra_fields) const {
    return {.request = request_,
            .caller = context_.caller,
            .progress = context_.trail.fetch,
            .interim = &interim_,
            .extra_fields = extra_fields};
  }
  [[nodiscard]] Task<Result<upstream::FetchPtr>> send(const upstream::Order& sent) const {
    return upstream::Fetch::start(context_.job, context_.services.upstream, context_.config, sent);
  }

  // Unset if that has settled nothing.
  Task<std::optional<Result<Answer>>> probe() {
    if (!stored_.entry || stored_.entry->body->ignores_ranges()) co_return std::nullopt;
    const permission::Version version = version_of(*stored_.entry);
    const auto wanted = permission::wanted_span(request_, version);
    if (!wanted) co_return std::nullopt;
    const std::vector<std::uint64_t> positions = permission::bytes_to_probe(site_, request_, *wanted);
    for (const std::uint64_t position : positions) {
      const std::string range = http::join("Range: bytes=", position, "-", position, "\r\n");
      upstream::Order narrowed = order(range);
      narrowed.whole = true;
      Result<upstream::FetchPtr> fetch = co_await send(narrowed);
      if (!fetch) co_return Result<Answer>(fetch.error());
      const http::Response& reply = (*fetch)->response();
      if (stands_for_any_range(reply.status)) co_return Result<Answer>(Answer{.fetch = std::move(*fetch)});
      if (!permission::gives(reply, version, {position, position + 1})) break;
      co_await read_probed_byte(context_.job, **fetch);
      if (reply.status == 200) stored_.entry->body->note_ranges_ignored();
      if (position == positions.back() || reply.status == 200)
        co_return Result<Answer>(grant_stored(reply, make_entry(context_, **fetch, nullptr)));
    }
    co_return std::nullopt;
  }

  Task<Result<Answer>> ask_as_it_is() {
    const bool conditional =
        stored_.entry && permission::may_ask_conditionally(site_, request_, version_of(*stored_.entry));
    const std::string condition =
        conditional ? http::join("If-None-Match: ", stored_.entry->body->validator(), "\r\n") : "";
    upstream::Order as_it_is = order(condition);
    as_it_is.drops_body = (stored_.entry || (is_in_cluster_ && !unshared_)) && !conditional;
    Result<upstream::FetchPtr> fetch = co_await send(as_it_is);
    if (!fetch) co_return fetch.error();
    const http::Response& reply = (*fetch)->response();
    if (!conditional || reply.status != 304) {
      bool striped = false;
      if (is_in_cluster_ && permission::may_keep(site_, request_, reply))
        striped = co_await is_for_stripes(context_, **fetch);
      co_return take_reply(std::move(*fetch), striped);
    }
    if (!permission::confirms(reply, version_of(*stored_.entry)))
      co_return http::bad_reply("the origin sent a 304 that does not name the version asked about");
    co_return grant_stored(reply, make_entry(context_, **fetch, stored_.entry.get()));
  }

  Answer take_reply(upstream::FetchPtr fetch, bool striped) {
    const http::Response& reply = fetch->response();
    if (!permission::may_keep(site_, request_, reply)) {
      if (reply.status / 100 == 2) store_.mark_unshared(request_.key());
      return {.fetch = std::move(fetch)};
    }
    const cache::EntryPtr head = make_entry(context_, *fetch, nullptr);
    const permission::Version sent{head->response, cache::strong_validator(reply),
                                   cache::part_of(reply).value_or(cache::Part{}).length};
    const auto wanted = permission::wanted_span(request_, sent);
    // If the origin has given less than was asked for, we must not add the rest.
    const bool is_all_in_chunks = reply.status == 200 && reply.framing.kind == http::Framing::Chunked;
    if (wanted ? !permission::gives(reply, sent, *wanted) : !is_all_in_chunks)
      return {.fetch = std::move(fetch)};

    // Another client may have stored it meanwhile.
    if (cache::EntryPtr newest = store_.peek(request_))
      stored_ = open_stored(std::move(newest), context_.caller);
    if (wanted && stored_.entry && permission::gives(reply, version_of(*stored_.entry), *wanted) &&
        stored_.cursor.is_near(wanted->first))
      return grant_stored(reply, head);
    stored_ = {};
    const auto store = striped ? store_for_stripes : store_body;
    Fetched fetched = store(context_, {asked_, {}, ticket_}, std::move(fetch), entry_to_keep(reply));
    if (fetched.outcome.kind == cache::FillOutcome::NotShareable) store_.mark_unshared(request_.key());
    if (fetched.answer->stored.entry) grant(*fetched.answer, head);
    return std::move(*fetched.answer);
  }

  [[nodiscard]] std::shared_ptr<cache::Entry> entry_to_keep(const http::Response& reply) const {
    http::Response kept;
    kept.gather(permission::head_to_keep(site_, reply));
    kept.parse(true);
    const std::int64_t now = context_.job.loop().unix_ms();
    return std::make_shared<cache::Entry>(request_, kept, cache::Timing{now, now},
                                          context_.config->http.via_name);
  }

  Answer grant_stored(const http::Response& reply, const cache::EntryPtr& head) {
    context_.trail.cache = log::CacheResult::Granted;
    Answer answer = answer_from_origin(context_, std::move(stored_), reply);
    grant(answer, head);
    return answer;
  }

  void grant(Answer& answer, const cache::EntryPtr& head) const {
    answer.own_head = head;
    context_.services.grants.add(grant_key_, {head, answer.stored.entry->body, grant_until_},
                                 context_.job.loop().now());
  }

  const Context& context_;
  const http::Request& request_;
  cache::Store& store_;
  const sites::Site& site_;
  upstream::InterimSink& interim_;
  const cache::Directives asked_;
  const std::string grant_key_;
  const bool is_in_cluster_ = !context_.config->cluster.members.empty();
  Stored stored_;
  bool unshared_ = false;
  cache::Ticket ticket_{};
  TimePoint grant_until_;  // Counted from the question, not from the answer.
};

}  // namespace

Task<Result<Answer>> answer_protected(const Context& context, const sites::Site& site,
                                      upstream::InterimSink& interim) {
  const http::Request& request = context.request;
  const cache::Directives asked = directives_of(context);
  const bool has_several_ranges =
      request.count(http::Name::Range) > 1 || request.get(http::Name::Range).find(',') != Bytes::npos;
  if (request.is_get() && !has_several_ranges && !asked.no_store) {
    ProtectedRequest protected_request(context, site, interim);
    co_return co_await protected_request.answer();
  }
  if (asked.only_if_cached) co_return not_cached();
  const upstream::Order order{
      .request = request, .caller = context.caller, .progress = context.trail.fetch, .interim = &interim};
  co_return co_await answer_past_cache(context, order);
}

}  // namespace proxy::exchange
