#include "proxy/exchange/exchange.hpp"

#include <unistd.h>

#include "proxy/exchange/authorize.hpp"
#include "proxy/exchange/intercept.hpp"
#include "proxy/exchange/pinned.hpp"
#include "proxy/exchange/read_request.hpp"
#include "proxy/exchange/send_answer.hpp"
#include "proxy/exchange/tunnel.hpp"
#include "proxy/lookup/answer.hpp"
#include "proxy/lookup/look_up.hpp"
#include "proxy/sites/key.hpp"
#include "proxy/upstream/connect.hpp"

namespace proxy::exchange {
namespace {

constexpr auto kLingerTime = std::chrono::seconds(2);
// Watching a TCP client for its close costs a system call, which only a long wait is worth.
constexpr Duration kClientProbePeriod = Milliseconds(500);

// Members begin with TLS, and clients never do.
bool is_member_calling(Channel& client, const Config& config) {
  if (client.bytes_in != 0 || config.cluster.members.empty()) return false;
  const Bytes input = client.peek(1);
  if (input.empty()) return false;
  const bool is_tls = input.front() == tls::kFirstByte;
  client.consume(0);
  return is_tls;
}

}  // namespace

void Exchange::serve(const Client& client) {
  if (config_ != services_.config) config_ = services_.config;
  client_ = client;
  Channel& channel = *client.channel;
  channel.actor = this;
  caller_ = {.policy = &config_->access,
             .request = &request_,
             .client = client.address,
             .unix_user = client.unix_user};
  trail_ = {};
  start_ = {loop().now(), channel.bytes_out, channel.bytes_in};
  tunnel_opened_ = probe_client_at_ = kNever;
  keep_alive_ = reported_ = must_end_ = is_member_call_ = awaits_reader = moves_bulk = false;
  reply_.begin(channel, *config_);
  start(run());
}

Task<Done> Exchange::run() {
  Channel& client = *client_.channel;
  if (client_.interception == nullptr && is_member_calling(client, *config_)) {
    is_member_call_ = true;
    co_return co_await serve_member(context_, client);
  }
  Result<> result = co_await read_request(*this, client, config_->http, request_);
  if (request_.text.empty()) {
    // Nothing but blank lines, or a false alarm: the connection goes back to being idle.
    keep_alive_ = !client.at_end() && !client.read_failed();
    co_return Done{};
  }
  if (result) {
    request_body_.begin(client, request_.framing);
    reply_.expect_body(request_body_);
    result = admit();
  }
  if (result) result = co_await respond();
  bool whole = result.has_value();
  const http::Failure failure = whole ? http::Failure{} : result.error();
  if (failure.has_page()) {
    if (config_->sdp.debug)
      log::debug(http::join(client_.address.text(), ": ", failure.status, " ", failure.kind));
    whole = co_await reply_.send_failure(failure);
  }
  report(whole, failure.has_page() ? &failure : nullptr);
  if (whole && !reply_.has_read_whole_request() && tunnel_opened_ == kNever) co_await linger();
  co_return Done{};
}

Result<> Exchange::admit() {
  if (config_->access.own_user_only && client_.unix_user != geteuid())
    return http::denied("this proxy serves only its own user, on its own host (access.own_user_only)");
  const Result<Door> door = come_through_door();
  if (!door) return door.error();
  Result<> prepared = client_.recording ? doors::ask_in_full(request_) : Result<>{};
  if (prepared) prepared = prepare_request(request_, config_->http, client_.address);
  if (!prepared) return prepared;
  if (request_.url.secure) ++services_.https_requests.at(static_cast<std::size_t>(*door));
  sites::choose_key(context_.site(), request_);
  return {};
}

Result<Door> Exchange::come_through_door() {
  if (client_.interception != nullptr) {
    const Result<> entered = doors::enter_by_interception(request_, *client_.interception);
    if (!entered) return entered.error();
    return Door::Intercepted;
  }
  if (!doors::is_for_the_mirror(request_, *config_)) return Door::Url;
  Result<doors::MirrorVisit> visit = doors::enter_by_mirror(request_, *config_);
  if (!visit) return visit.error();
  reply_.use_mirror(std::move(*visit));
  return Door::Mirror;
}

Task<Result<>> Exchange::respond() {
  if (request_.is_safe()) {
    probe_client_at_ = next_multiple(loop().now() + kClientProbePeriod / 2, kClientProbePeriod);
    check_at(probe_client_at_);
  }
  if (needs_lookup_first(caller_)) co_await look_up_first(context_, caller_);
  if (has_password_to_check(caller_)) {
    Result<LoginPtr> login = co_await check_password(context_, *client_.channel);
    if (!login) co_return login.error();
    caller_.login = std::move(*login);
    if (!request_.url.literal && needs_lookup_first(caller_)) co_await look_up_first(context_, caller_);
  }
  const Result<> allowed = co_await authorize(context_);
  if (!allowed) co_return allowed;
  if (is_for_us(request_)) co_return whole_or_cut(co_await send_own_answer(context_, reply_));

  reply_.tally.open(services_.upstream.tallies, caller_, &usage::Amounts::delivered);
  bool cached = lookup::is_for_the_cache(context_) && !is_logged_in_at_origin();
  if (cached && config_->upstream.passes_logins && !request_.url.secure) {
    // Such a parent decides for each client, which a stored reply would not.
    const Route* route = co_await upstream::choose_route(*this, services_.upstream, *config_, caller_);
    cached = std::ranges::none_of(route->parents, &Parent::passes_login);
  }
  const upstream::Order order{request_,       caller_, trail_.fetch,
                              &request_body_, &reply_, client_.own_connection};
  if (services_.authority && may_intercept(context_)) co_return co_await respond_by_intercepting(order);
  if ((client_.recording || !services_.pins.is_empty()) && concerns_pins(context_, client_.recording.get())) {
    Task<Result<>> responding = respond_with_pins(context_, order, cached, client_.recording.get(), reply_);
    co_return co_await responding;
  }
  Task<Result<lookup::Answer>> answering =
      cached ? lookup::answer_through_cache(context_, reply_) : lookup::answer_past_cache(context_, order);
  Result<lookup::Answer> answer = co_await answering;
  if (answer && answer->stored.entry && !answer->stored.entry->body->is_settled())
    answer = co_await lookup::secure_answer(context_, std::move(*answer), order);
  if (!answer) co_return answer.error();

  if (answer->stored.entry) co_return whole_or_cut(co_await send_stored(context_, *answer, reply_));
  if (!answer->fetch->is_tunnel())
    co_return whole_or_cut(co_await send_forwarded(context_, *answer->fetch, reply_));
  tunnel_opened_ = loop().now();
  if (client_.recording) client_.recording->note_tunnel(request_.url.host, context_.site() != nullptr);
  co_return co_await run_tunnel(context_, *client_.channel, *answer->fetch, reply_);
}

Task<Result<>> Exchange::respond_by_intercepting(const upstream::Order& order) {
  tunnel_opened_ = loop().now();
  const Result<Intercepted> intercepted = co_await intercept(context_, *client_.channel, reply_);
  // Closed in order, so that the client can read our alert.
  if (!intercepted) co_return Result<>{};
  opened_session_ = intercepted->session;
  if (opened_session_) co_return Result<>{};
  upstream::Order silent = order;
  silent.interim = nullptr;
  const Result<lookup::Answer> answer = co_await lookup::answer_past_cache(context_, silent);
  if (!answer || !answer->fetch->is_tunnel()) co_return http::cut_off();
  if (client_.recording) client_.recording->note_tunnel(request_.url.host, true);
  co_return co_await run_tunnel(context_, *client_.channel, *answer->fetch, reply_, intercepted->read_ahead);
}

// What an origin sends on such a connection is for this client alone, though no field says so.
bool Exchange::is_logged_in_at_origin() const {
  const upstream::ConnectionPtr& own = *client_.own_connection;
  return request_.logs_in_connection() || (own && own->logged_in_at == request_.url.origin);
}

// Closing on unread input would reset the connection, and could take our reply with it.
Task<Done> Exchange::linger() {
  Channel& client = *client_.channel;
  const TimePoint deadline = loop().now() + kLingerTime;
  client.shutdown();
  while (!client.at_end() && !client.read_failed() && !expired(deadline))
    co_await wait_unless(client.read(loop().scratch()) > 0, deadline);
  co_return Done{};
}

bool Exchange::is_wanted() {
  if (must_end_) {
    if (is_member_call_) client_.channel->abort();
    if (!reported_ && !is_member_call_) report(false);
    keep_alive_ = false;
    return false;
  }
  // A reply finds out by itself that its client has gone, and an upload that we have received goes on.
  if (reply_.has_started() || !reply_.has_read_head() || trail_.fetch.uploading || !request_body_.done())
    return true;
  if (expired(probe_client_at_)) reply_.probe_if_closed();
  if (client_.channel->error() == 0) return true;
  report(false);
  return false;
}

void Exchange::note_trouble(const http::Failure* failure) {
  const int status = reply_.status();
  usage::Troubles& troubles = services_.upstream.tallies.book->troubles;
  if (failure != nullptr) {
    if ((status == 502 || status == 504) && !trail_.fetch.via_parent &&
        failure->kind != "proxy_internal_response")
      troubles.note(request_.url.host, failure->kind);
  } else if (trail_.cache == log::CacheResult::FromPin || trail_.fetch.is_cut_off) {
    troubles.note(request_.url.host, "outage");
  } else if (status == 403 || status == 429 || status >= 500) {
    troubles.note(request_.url.host, std::to_string(status));
  }
}

void Exchange::report(bool whole, const http::Failure* failure) {
  using enum log::CacheResult;
  reported_ = true;
  reply_.tally.close();
  note_trouble(failure);
  const bool was_lacking = trail_.cache == Miss || trail_.cache == Changed || trail_.cache == Collapsed;
  if (trail_.bytes_from_members > 0 && was_lacking && reply_.status() < 400) trail_.cache = FromMember;
  Channel& client = *client_.channel;
  // A reply cut short must never look complete. But some clients resume only after a close.
  if (!whole && !reply_.is_plainly_short()) client.abort();
  keep_alive_ = whole && (reply_.keeps_alive() || opened_session_);
  log::Record record{.client = client_.address,
                     .transport = client_.transport,
                     .elapsed = Clock::now() - start_.time,
                     .status = reply_.status(),
                     .bytes_sent = bytes_sent(),
                     .bytes_received = bytes_received(),
                     .cache = trail_.cache,
                     .denied = failure != nullptr && failure->is_denial(),
                     .aborted = !whole};
  record.via_parent = trail_.fetch.via_parent;
  if (failure != nullptr) {
    record.failure_kind = failure->kind;
    record.rule = failure->rule;
  }
  std::string bare_path;
  std::string protected_by;
  if (!services_.config->log.access.empty()) {
    if (const sites::Site* site = context_.site()) bare_path = sites::BareUrl(*site, request_.url).text();
    if (request_.is_protected) protected_by = sites::protected_by(context_.site_rules(), request_);
    record.protected_by = protected_by;
    record.end_ms = loop().unix_ms();
    record.upstream = trail_.fetch.upstream;
    record.method = request_.method;
    record.scheme = request_.url.scheme();
    record.authority = request_.url.authority;
    record.path = bare_path.empty() ? request_.url.path : bare_path;
    record.user = caller_.user();
    record.content_type = reply_.content_type();
  }
  on_replied(record, tunnel_opened_ != kNever ? tunnel_opened_ - start_.time : record.elapsed);
}

void Exchange::on_done() {
  constexpr std::size_t kKeptTextBytesMax = 4096;
  if (opened_session_) on_intercepted(std::move(opened_session_), interception_of(request_));
  request_.clear();
  for (std::string* text : {&request_.text, &request_.url.key, &request_.stored_as}) {
    if (text->capacity() > kKeptTextBytesMax) std::string().swap(*text);
  }
  caller_.login.reset();
  client_.recording.reset();
  if (config_ != services_.config) config_.reset();
  on_finished(keep_alive_);
}

std::size_t Exchange::memory_bytes() const {
  // Estimates: the coroutines of a request that waits, and a fetch with its connection and heads.
  constexpr std::size_t kFramesBytes = 2048;
  constexpr std::size_t kFetchBytes = sizeof(upstream::Fetch) + 1536;
  return sizeof *this + kFramesBytes + request_.memory_bytes() + reply_.memory_bytes() +
         (trail_.fetch.upstream ? kFetchBytes : 0);
}

}  // namespace proxy::exchange
