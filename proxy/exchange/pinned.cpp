#include "proxy/exchange/pinned.hpp"

#include "proxy/exchange/hub_replay.hpp"
#include "proxy/exchange/send_answer.hpp"
#include "proxy/exchange/witness.hpp"
#include "proxy/lookup/look_up.hpp"
#include "proxy/lookup/outage.hpp"
#include "proxy/lookup/store_reply.hpp"
#include "proxy/permission/permission.hpp"

namespace proxy::exchange {
namespace {

bool says_nothing(int status) { return status == 429 || (status >= 502 && status <= 504); }

class PinnedRequest {
 public:
  PinnedRequest(const Context& context, const upstream::Order& order, bool is_cached, ReplyWriter& reply)
      : context_(context), order_(order), is_cached_(is_cached), reply_(reply) {}

  Task<Result<>> respond() {
    if (!request_.is_get() && !request_.is_head()) co_return co_await respond_to_other();
    if (const auto vouched = find_replay(context_, asking_, standings_, false))
      co_return co_await send_replay(context_, asking_, *vouched, reply_);
    const std::optional<Replay> likely = find_replay(context_, asking_, standings_, true);
    const pins::PinPtr pin = likely ? likely->pin : pin_that_lists(context_, asking_, standings_);
    if (!pin) co_return co_await send(co_await obtain(), nullptr);

    std::optional<Result<lookup::Answer>> answer = co_await obtain_unless_out(*pin);
    if (!is_out(answer)) co_return co_await send(std::move(*answer), nullptr);
    // A refusal may have come meanwhile.
    if (const auto replay = find_replay(context_, asking_, standings_, true)) {
      answer.reset();
      co_return co_await send_replay(context_, asking_, *replay, reply_);
    }
    if (auto replay = co_await find_hub_replay(context_, asking_, standings_)) {
      answer.reset();
      co_return co_await send_hub_replay(context_, std::move(*replay), reply_);
    }
    if (!answer) co_return silence();
    co_return co_await send(std::move(*answer), nullptr);
  }

  Task<Result<>> record(pins::Recording& recording) {
    const auto uncount = [](pins::Recording* counting) { --counting->replies_under_way; };
    const std::unique_ptr<pins::Recording, decltype(uncount)> even_if_the_client_leaves(&recording);
    ++recording.replies_under_way;
    if (const Bytes cause = why_unfit(); !cause.empty())
      recording.note_problem(http::join(asking_.place.shown, " cannot be kept: ", cause));
    if (request_.is_get() || request_.is_head()) co_return co_await send(co_await obtain(), &recording);
    recording.add({.method = std::string(request_.method),
                   .key = asking_.place.key,
                   .url = asking_.place.shown,
                   .status = 503,
                   .head = "HTTP/1.1 503 Not Pinned\r\n\r\n"},
                  {});
    if (pins::is_token_service(asking_)) co_return co_await ask_for_a_get();
    co_return co_await send(co_await obtain(), nullptr);
  }

 private:
  [[nodiscard]] Bytes why_unfit() const {
    const upstream::ConnectionPtr& own = *order_.own_connection;
    const auto is_uncached = [this](const http::Field& field) {
      return asking_.site.uncached_fields.contains(field.name);
    };
    if (request_.logs_in_connection() || (own && own->logged_in_at == request_.url.origin))
      return "its login is for a whole connection";
    if (std::ranges::any_of(request_.fields, is_uncached)) return "it has one of its site's uncached_fields";
    const auto& rules = context_.config->cache.rules;
    return rules.empty() || rule_for(rules, request_.url).store ? ""
                                                                : "cache.rules keeps it out of the cache";
  }

  [[nodiscard]] static http::Failure silence() {
    return {504, "http_response_timeout", "the origin is silent, and no pin can answer this"};
  }

  // A password in a form is no credential that a pin could know again. containerd then sends it with a GET.
  Task<Result<>> ask_for_a_get() {
    Task<bool> page =
        reply_.send_page(405, "a pin can keep a token only if it is asked for by GET\n", "Allow: GET\r\n");
    co_return whole_or_cut(co_await page);
  }

  // No pin has its reply, but a job that sent it must not hang on it.
  Task<Result<>> respond_to_other() {
    const auto was_sent = [this](const Standing& standing) {
      return !standing.pin->records_at(asking_.place.key).empty();
    };
    const auto pinned = std::ranges::find_if(standings_, was_sent);
    if (pinned != standings_.end() && pins::is_token_service(asking_)) {
      std::optional<Result<lookup::Answer>> answer = co_await obtain_unless_out(*pinned->pin);
      if (!is_out(answer)) co_return co_await send(std::move(*answer), nullptr);
      co_return co_await ask_for_a_get();
    }
    if (pinned != standings_.end() && context_.services.outages.is_silent(request_.url.origin, loop_.now()))
      co_return silence();
    co_return co_await send(co_await obtain(), nullptr);
  }

  Task<Result<lookup::Answer>> obtain() {
    for (const Standing& standing : standings_) {
      for (const std::size_t index : standing.pin->records_at(asking_.place.key)) {
        const pins::Record& pinned = standing.pin->manifest.records[index];
        if (pinned.size > lookup::kInFlightBytes && !pinned.object.empty() && !context_.trail.pinned_object)
          context_.trail.pinned_object = {standing.pin, &pinned.object};
      }
    }
    Task<Result<lookup::Answer>> answering = is_cached_ ? lookup::answer_through_cache(context_, reply_)
                                                        : lookup::answer_past_cache(context_, order_);
    Result<lookup::Answer> answer = co_await answering;
    if (!answer || !answer->stored.entry || answer->stored.entry->body->is_settled() ||
        take_pinned_bytes(*answer))
      co_return std::move(answer);
    co_return co_await lookup::secure_answer(context_, std::move(*answer), order_);
  }

  // What the cache has let go of need not cross the uplink again.
  bool take_pinned_bytes(const lookup::Answer& answer) {
    store::Body& body = *answer.stored.entry->body;
    const std::string object = lookup::name_of_object(body.key());
    if (object.empty() || body.is_whole() || lookup::directives_of(context_).reloads) return false;
    const store::StoredBody::Range range = lookup::range_to_send(request_, answer);
    for (const Standing& standing : standings_) {
      auto spans = pins::cover(standing.pin->parts_of(asking_.place.key, object), range.first, range.end);
      if (!spans) continue;
      pinned_bytes_.emplace(context_.job, context_.services.pins, standing.pin, std::move(*spans));
      return true;
    }
    return false;
  }

  Task<std::optional<Result<lookup::Answer>>> obtain_unless_out(const pins::Pin& pin) {
    Services& services = context_.services;
    // A job's hosts are most likely behind one uplink.
    const bool is_suspect = std::ranges::any_of(
        pin.origins, [&](Bytes origin) { return services.outages.is_silent(origin, loop_.now()); });
    const Duration patience = context_.config->upstream.outage_patience;
    const auto is_throttled = [&services, quota = permission::quota_key(request_)] {
      return services.loop.now() < services.grants.paused_until(quota);
    };
    context_.trail.watches_origin = true;
    return lookup::unless_silent(context_, obtain(), is_suspect ? patience / 5 : patience, is_throttled);
  }

  [[nodiscard]] bool is_out(const std::optional<Result<lookup::Answer>>& answer) const {
    if (!answer) return true;
    if (!*answer) return answer->error().status == 502 || answer->error().status == 504;
    return context_.trail.fetch.is_cut_off ||
           ((*answer)->fetch && says_nothing((*answer)->fetch->response().status));
  }

  Task<Result<>> send(Result<lookup::Answer> answer, pins::Recording* recording) {
    if (!answer) co_return answer.error();
    Witness witness(context_, asking_, standings_, *answer, recording, reply_);
    if (recording != nullptr || (!standings_.empty() && !asking_.credentials.empty()))
      reply_.show_next_to(witness);
    Task<bool> sending = answer->stored.entry ? send_stored(context_, *answer, reply_,
                                                            pinned_bytes_ ? &*pinned_bytes_ : nullptr)
                                              : send_forwarded(context_, *answer->fetch, reply_);
    co_return whole_or_cut(co_await sending);
  }

  const Context& context_;
  const upstream::Order& order_;
  bool is_cached_;
  ReplyWriter& reply_;
  const http::Request& request_ = context_.request;
  const Loop& loop_ = context_.job.loop();
  const pins::Asking asking_{context_.config->sites, request_, context_.config->upstream.passes_logins};
  const Standings standings_ = standings_of(context_, asking_);
  std::optional<pins::BlobSource> pinned_bytes_;
};

}  // namespace

bool concerns_pins(const Context& context, const pins::Recording* recording) {
  const http::Request& request = context.request;
  return !request.is_connect() && !request.wants_upgrade() &&
         (recording != nullptr || !context.services.pins.with_origin(request.url.origin).empty());
}

Task<Result<>> respond_with_pins(const Context& context, const upstream::Order& order, bool is_cached,
                                 pins::Recording* recording, ReplyWriter& reply) {
  PinnedRequest request(context, order, is_cached, reply);
  Task<Result<>> responding = recording != nullptr ? request.record(*recording) : request.respond();
  co_return co_await responding;
}

}  // namespace proxy::exchange
