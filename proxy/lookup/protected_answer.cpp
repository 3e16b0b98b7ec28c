// Answers a request that may have a credential. Stored bytes are sent only after the origin has accepted this
// very request, and under the head that it gave. permission/ decides; this asks and waits.
#include "proxy/lookup/find_or_lead.hpp"
#include "proxy/lookup/probe.hpp"
#include "proxy/lookup/store_reply.hpp"
#include "proxy/permission/expiry.hpp"
#include "proxy/rfc9111/version.hpp"
#include "proxy/sites/key.hpp"
#include "proxy/upkeep/discard.hpp"

namespace proxy::lookup {
namespace {

// Those whom we wait for may each be refused, and then it is someone else's turn.
constexpr int kTurnsWaitedMax = 4;

Result<Answer> passed_on(upstream::FetchPtr fetch) { return Answer{.fetch = std::move(fetch)}; }

// A whole copy that needed no credential serves as well, if the origin gives this request the same version.
Task<store::Stored> find_public_twin(const Context& context) {
  http::Request twin;
  twin.copy_from(context.request);
  twin.stored_as.resize(twin.stored_as.size() - sites::kProtectedMark.size());
  const Context of_twin{context.job, context.services, context.config, twin, context.caller, context.trail};
  store::Store::Found found = context.services.cache.find(twin);
  if (!found.entry) co_await find_on_disk(of_twin, found);
  const store::EntryPtr& entry = found.entry;
  const bool is_of_use = entry && entry->response.status == 200 && entry->body->is_whole();
  co_return is_of_use ? open_stored(context, entry) : store::Stored{};
}

class ProtectedRequest {
 public:
  ProtectedRequest(const Context& context, upstream::InterimSink& interim)
      : context_(context),
        request_(context.request),
        store_(context.services.cache),
        site_(context.site_rules()),
        interim_(interim),
        asked_(directives_of(context)),
        grant_key_(permission::grant_key(request_)) {}

  Step find(const Round& /*round*/) {
    store::Store::Found found = store_.find(request_);
    if (!found.entry) co_await find_on_disk(context_, found);
    ticket_ = found.ticket;
    unshared_ = found.unshared;
    if (!asked_.reloads) stored_ = open_stored(context_, std::move(found.entry));
    if (!asked_.reloads && !stored_.entry) stored_ = co_await find_public_twin(context_);
    const permission::Grant grant = remembered_grant();
    context_.trail.cache = grant.head ? log::CacheResult::Hit : log::CacheResult::Miss;
    if (grant.head)
      co_return Answer{.stored = std::move(stored_), .own_head = grant.head, .granted = grant.slice};
    if (asked_.only_if_cached) co_return not_cached();
    co_return std::nullopt;
  }

  // Anyone's fetch may bring the bytes, but only an equal request's can bring the grant.
  [[nodiscard]] std::string queue(const Round& round) const {
    if ((!stored_.entry && unshared_) || asked_.reloads || round.waits >= kTurnsWaitedMax) return "";
    return stored_.entry ? grant_key_ : std::string(request_.key());
  }

  Task<Result<Answer>> lead(Round& /*round*/) {
    asked_at_ = Clock::now();
    std::optional<Result<Answer>> settled = co_await scout();
    if (!settled) settled = co_await probe();
    if (settled) co_return std::move(*settled);
    co_return co_await ask_as_it_is();
  }

 private:
  [[nodiscard]] permission::Grant remembered_grant() const {
    if (!stored_.entry) return {};
    const bool takes_older = !asked_.no_cache && asked_.max_age != 0;
    permission::Grant grant = context_.services.grants.find(grant_key_, arrived_, takes_older, Clock::now());
    return grant.body.lock() == stored_.entry->body ? grant : permission::Grant{};
  }

  // In a cluster the body comes in stripes, so each member asks for a byte rather than drop a whole reply.
  Step scout() {
    if (stored_.entry || !is_in_cluster_ || unshared_ || asked_.reloads) co_return std::nullopt;
    const auto closed = permission::parse_closed_range(request_.get(http::Name::Range));
    const auto probe = permission::scout_for(site_, request_);
    if (!probe || (closed && closed->end - closed->first <= kInFlightBytes)) co_return std::nullopt;
    Result<upstream::FetchPtr> fetch = co_await send_probe(context_, *probe, probe->positions.front());
    if (!fetch) co_return Result<Answer>(fetch.error());
    const http::Response& reply = (*fetch)->response();
    if (permission::is_refusal(*probe, reply)) co_return passed_on(std::move(*fetch));
    if (reply.status == 200) co_return co_await take_reply(std::move(*fetch));
    co_await (*fetch)->drain(context_.job);
    bool striped = false;
    if (permission::may_keep(site_, request_, reply)) striped = co_await is_for_stripes(context_, **fetch);
    if (!striped) co_return std::nullopt;

    const store::EntryPtr head = make_entry(context_, **fetch, nullptr);
    const auto kept = entry_to_keep(reply);
    const permission::Version sent{kept->response, rfc9111::strong_validator(reply),
                                   rfc9111::part_of(reply)->length};
    const auto needed = permission::probe_for(site_, request_, sent);
    const bool is_enough =
        needed && needed->positions == probe->positions &&
        permission::judge(*needed, probe->positions.front(), reply, sent) == permission::Verdict::Yes;
    Fetched fetched = keep_reply(context_, {&asked_, {}, ticket_, asked_at_}, std::move(*fetch), kept, true);
    if (is_enough) co_return Result<Answer>(grant(std::move(*fetched.answer), head, needed->slice));
    stored_ = std::move(fetched.answer->stored);
    co_return std::nullopt;
  }

  Step probe() {
    if (!stored_.entry) co_return std::nullopt;
    Result<Probed> probed = co_await probe_stored(context_, *stored_.entry);
    if (!probed) co_return Result<Answer>(probed.error());
    if (probed->kind == Probed::Refused) co_return passed_on(std::move(probed->fetch));
    if (probed->kind == Probed::Unsettled ||
        !permission::may_keep(site_, request_, probed->fetch->response()))
      co_return std::nullopt;
    co_return Result<Answer>(grant_stored(*probed->fetch, nullptr, probed->slice));
  }

  Task<Result<Answer>> ask_as_it_is() {
    const auto slice_if_unchanged =
        stored_.entry ? permission::slice_for_a_304(site_, request_, version_of(*stored_.entry))
                      : std::nullopt;
    const std::string condition =
        slice_if_unchanged ? http::join("If-None-Match: ", stored_.entry->body->validator(), "\r\n") : "";
    const upstream::Order order{
        .request = request_,
        .caller = context_.caller,
        .progress = context_.trail.fetch,
        .interim = &interim_,
        .extra_fields = condition,
        .drops_body = (stored_.entry || (is_in_cluster_ && !unshared_)) && !slice_if_unchanged};
    Result<upstream::FetchPtr> fetch =
        co_await upstream::Fetch::start(context_.job, context_.services.upstream, context_.config, order);
    if (!fetch) co_return fetch.error();
    const http::Response& reply = (*fetch)->response();
    if (!slice_if_unchanged || reply.status != 304) co_return co_await take_reply(std::move(*fetch));
    if (!permission::confirms(reply, version_of(*stored_.entry)))
      co_return http::bad_reply("the origin sent a 304 that does not name the version asked about");
    co_return grant_stored(**fetch, stored_.entry.get(), *slice_if_unchanged);
  }

  Task<Result<Answer>> take_reply(upstream::FetchPtr fetch) {
    const http::Response& reply = fetch->response();
    // With no range, something else chose the part, as S3's partNumber does.
    const bool is_unasked_part =
        reply.status == 206 && !request_.has(http::Name::Range) && !permission::has_foreign_range(request_);
    if (is_unasked_part || !permission::may_keep(site_, request_, reply)) {
      if (reply.status / 100 == 2 || reply.has(http::Name::Location)) store_.mark_unshared(request_.key());
      co_return passed_on(std::move(fetch));
    }
    const rfc9111::Slice slice = permission::slice_given(request_, reply);
    const bool striped = co_await is_for_stripes(context_, *fetch);
    if (asked_.reloads) co_await upkeep::make_way_for_reload(context_, reply, striped);
    // Another client may have stored it meanwhile.
    if (store::EntryPtr newest = store_.peek(request_)) stored_ = open_stored(context_, std::move(newest));
    if (stored_.entry && permission::is_of_version(reply, version_of(*stored_.entry)) &&
        stored_.cursor.is_near(slice.first)) {
      co_await fetch->drain(context_.job);
      co_return grant_stored(*fetch, nullptr, slice);
    }
    stored_ = {};
    const store::EntryPtr head = make_entry(context_, *fetch, nullptr);
    const auto kept = entry_to_keep(reply);
    Fetched fetched =
        keep_reply(context_, {&asked_, {}, ticket_, asked_at_}, std::move(fetch), kept, striped);
    if (fetched.outcome.kind == store::FetchOutcome::NotShareable) store_.mark_unshared(request_.key());
    if (!fetched.answer->stored.entry) co_return std::move(fetched.answer);
    co_return grant(std::move(*fetched.answer), head, slice);
  }

  [[nodiscard]] std::shared_ptr<store::Entry> entry_to_keep(const http::Response& reply) const {
    http::Response kept;
    kept.gather(permission::head_to_keep(site_, reply));
    kept.parse(true);
    const std::int64_t now = context_.job.loop().unix_ms();
    return std::make_shared<store::Entry>(request_, kept, rfc9111::Timing{now, now},
                                          context_.config->http.via_name);
  }

  // `older` is what the fetch's head, a 304, brings up to date.
  Answer grant_stored(const upstream::Fetch& fetch, const store::Entry* older, rfc9111::Slice slice) {
    context_.trail.cache = log::CacheResult::Granted;
    const store::EntryPtr head = make_entry(context_, fetch, older);
    return grant(answer_from_origin(context_, std::move(stored_), fetch.response()), head, slice);
  }

  [[nodiscard]] Answer grant(Answer answer, const store::EntryPtr& head, rfc9111::Slice slice) const {
    answer.own_head = head;
    answer.granted = slice;
    const std::int64_t now_ms = context_.job.loop().unix_ms();
    Duration life = permission::grant_life(site_, request_, now_ms, context_.config->https.grant_life);
    // A later request must not be given an older version than the origin allows.
    if (!request_.is_immutable || head->response.has_type("text/html"))
      life = std::min<Duration>(life, std::chrono::seconds(head->seconds_fresh(asked_, now_ms)));
    // No home knows of a grant, so a write through another member would not end it.
    if (!request_.is_immutable && is_in_cluster_) life = {};
    context_.services.grants.add(
        grant_key_, {head, answer.stored.entry->body, slice, asked_at_, asked_at_ + life}, Clock::now());
    return answer;
  }

  const Context& context_;
  const http::Request& request_;
  store::Store& store_;
  const sites::Site& site_;
  upstream::InterimSink& interim_;
  const rfc9111::Directives asked_;
  const std::string grant_key_;
  const bool is_in_cluster_ = !context_.config->cluster.members.empty();
  store::Stored stored_;
  bool unshared_ = false;
  store::Ticket ticket_{};
  const TimePoint arrived_ = Clock::now();
  TimePoint asked_at_;
};

}  // namespace

Task<Result<Answer>> answer_protected(const Context& context, upstream::InterimSink& interim) {
  return find_or_lead<ProtectedRequest>(context, interim);
}

}  // namespace proxy::lookup
