#include "proxy/upstream/fetch.hpp"

#include <cerrno>

#include "proxy/relay/stall.hpp"
#include "proxy/upstream/connect.hpp"
#include "proxy/upstream/parents.hpp"

namespace proxy::upstream {
namespace {

bool is_repeatable(const http::Request& request) { return request.is_idempotent() || request.is_connect(); }
bool is_streamed(const Order& order) { return order.body != nullptr && !order.body->done(); }

}  // namespace

FetchPtr Fetch::take_spare(Services& services, const std::shared_ptr<const Config>& config) {
  auto& spares = services.spare_fetches;
  if (spares.empty()) spares.push_back(std::make_unique<Fetch>(services));
  FetchPtr fetch(spares.back().release());
  spares.pop_back();
  fetch->config_ = config;
  return fetch;
}

Task<Result<FetchPtr>> Fetch::take_relayed(Job& job, Services& services,
                                           const std::shared_ptr<const Config>& config, const Order& order,
                                           ConnectionPtr member, Relayed relayed) {
  FetchPtr fetch = take_spare(services, config);
  fetch->own_connection_ = nullptr;
  order.progress.upstream = member->destination.address;
  fetch->connection_ = std::move(member);
  fetch->requested_ms_ = relayed.requested_ms;
  fetch->relayed_ = std::make_unique<Relayed>(std::move(relayed));
  std::optional<Setback> setback = co_await fetch->read_head(job, order, nullptr);
  if (setback) co_return std::move(setback->failure);
  co_return std::move(fetch);
}

Task<Result<FetchPtr>> Fetch::start(Job& job, Services& services, const std::shared_ptr<const Config>& config,
                                    const Order& order) {
  FetchPtr fetch = take_spare(services, config);
  fetch->own_connection_ = order.own_connection;

  std::vector<const Parent*>& parents = fetch->parents_;
  if (!config->upstream.parents.empty()) {
    const Route* route = co_await choose_route(job, services, *config, order.caller);
    parents = route->parents;
    rank_parents(parents, order.request.key(), job.loop().now());
    order.progress.via_parent = !parents.empty();
  }
  // A small body that is here already leaves with the head.
  if (is_streamed(order)) order.body->take_if_small(fetch->small_body_);
  // What could be sent again but is not kept gets a new connection, which cannot have died in the pool.
  bool fresh = order.request.is_connect() || (is_repeatable(order.request) && is_streamed(order));
  for (;;) {
    std::optional<Setback> setback = co_await fetch->attempt(job, order, fresh);
    if (!setback) fetch->start_counting(order.caller);
    if (!setback && order.request.follows_redirect && order.path.empty() && !is_streamed(order))
      co_return co_await follow_redirect(job, std::move(fetch), order);
    if (!setback) co_return std::move(fetch);
    const bool unsent = setback->kind == Setback::NeverTaken && !fetch->upload_;
    if (setback->kind == Setback::Final || !(unsent || fetch->can_resend(order)))
      co_return std::move(setback->failure);
    if (setback->kind == Setback::StaleConnection) {
      fresh = true;
    } else if (parents.size() > 1) {
      parents.erase(parents.begin());
    } else {
      co_return std::move(setback->failure);
    }
    if (std::exchange(fetch->connection_, nullptr)) ++services.counters.retries;
    fetch->response_.clear();
  }
}

Task<Result<FetchPtr>> Fetch::follow_redirect(Job& job, FetchPtr first, const Order& order) {
  const http::Response& reply = first->response();
  const http::Url& url = order.request.url;
  const bool redirects = (reply.status == 302 || reply.status == 307) && reply.has(http::Name::Location);
  const std::string target = redirects ? url.same_origin_key(reply.get(http::Name::Location)) : "";
  if (target.empty()) co_return std::move(first);
  Services& services = first->services_;
  const std::shared_ptr<const Config> config = first->config_;
  co_await first->drain(job);
  first.reset();
  Order second = order;
  second.path = Bytes(target).substr(url.origin.size());
  co_return co_await start(job, services, config, second);
}

Task<Done> Fetch::drain(Job& job) {
  constexpr std::size_t kShortBytes = 16384;
  const TimePoint deadline = job.loop().now() + Milliseconds(200);
  if (response_.declared_length > kShortBytes) co_return Done{};
  for (std::size_t total = 0;
       !done() && problem() == nullptr && total <= kShortBytes && !job.expired(deadline);) {
    total += read(job.loop().decode_scratch());
    if (!done()) co_await job.wait_unless(has_input(), deadline);
  }
  co_return Done{};
}

void Fetch::start_counting(const access::Caller& caller) {
  tally_.open(services_.tallies, caller, &usage::Amounts::fetched);
  tally_.watch(channel().bytes_in, channel().bytes_in);
  if (config_->cluster.origin_rate_max != 0) start_meter(caller);
}

void Fetch::start_meter(const access::Caller& caller) {
  // Each member may be a lot ahead of the limit.
  const Config::Cluster& cluster = config_->cluster;
  const std::uint64_t lot_bytes = std::clamp<std::uint64_t>(
      cluster.origin_rate_max / 10 / std::max<std::size_t>(1, cluster.members.size()),
      std::uint64_t{32} * 1024, std::uint64_t{16} << 20);
  meter_ = std::make_unique<Meter>(services_.loop, channel(), services_.accounts->open(account_name(caller)),
                                   lot_bytes, services_.pay);
  gate = meter_.get();
}

bool Fetch::can_resend(const Order& order) const { return is_repeatable(order.request) && !upload_; }

Fetch::Attempt Fetch::attempt(Job& job, const Order& order, bool fresh) {
  std::optional<ParentWatch> watched;
  if (parents_.size() > 1) watched.emplace(services_, config_, *parent());
  ParentWatch* watch = watched ? &*watched : nullptr;
  connection_ = take_own_connection(job, order);
  if (!connection_ && !fresh)
    connection_ = take_pooled(job, services_, *config_, order.caller, parent(), order.drops_body);
  if (!connection_) {
    Result<ConnectionPtr> opened = co_await connect(job, services_, *config_, order.caller, parent(), watch);
    if (!opened) {
      const http::Failure failure = opened.error();
      co_return Setback{failure.status == 503 || failure.is_denial() ? Setback::Final : Setback::NeverTaken,
                        failure};
    }
    connection_ = std::move(*opened);
  }
  order.progress.upstream = connection_->destination.address;
  tunnel_ = order.request.is_connect() && parent() == nullptr;
  if (tunnel_) co_return std::nullopt;
  send_request(job, order);
  co_return co_await read_head(job, order, watch);
}

ConnectionPtr Fetch::take_own_connection(Job& job, const Order& order) {
  const http::Request& request = order.request;
  if (own_connection_ == nullptr || !*own_connection_ ||
      (*own_connection_)->logged_in_at != request.url.origin || request.is_connect())
    return nullptr;
  ConnectionPtr own = std::move(*own_connection_);
  std::string room;
  const bool same_way = own->key == pool_key_of(request.url, parent(), room);
  if (!same_way || own->has_stirred() || (parent() == nullptr && !order.caller.may_reach(own->destination)))
    return nullptr;
  own->channel->actor = &job;
  own->reused = true;
  ++services_.counters.reused;
  return own;
}

void Fetch::send_request(Job& job, const Order& order) {
  if (order.request.logs_in_connection()) connection_->logged_in_at = order.request.url.origin;
  head_.clear();
  append_request_head(head_, order, next_proxy(), *config_);
  requested_ms_ = job.loop().unix_ms();
  bytes_in_before_ = channel().bytes_in;
  if (!is_streamed(order)) return channel().send({head_, small_body_});
  const bool chunked = order.request.framing.kind == http::Framing::Chunked;
  upload_.emplace(job.loop(), *order.body, channel(), BodyWriter::Options{.head = head_, .chunked = chunked});
}

bool Fetch::tend() {
  if (!upload_) {
    channel().flush();
    return true;
  }
  const Pump::State state = upload_->pump.run();
  if (state == Pump::State::Yielding) channel().actor->wake();
  return state != Pump::State::SourceFailed;
}

Fetch::Attempt Fetch::read_head(Job& job, const Order& order, ParentWatch* watch) {
  Channel& upstream = channel();
  bool heard = false;
  for (Stall stall;;) {
    if (!tend()) {
      upstream.abort();
      co_return Setback{Setback::Final, http::bad_request(http::join("the request body is malformed: ",
                                                                     order.body->problem()))};
    }
    order.progress.uploading = upload_ && !upload_->pump.has_ended();
    const bool may_read = !heard || order.interim == nullptr || order.interim->has_room_for_interim();
    if (const Bytes input = may_read ? upstream.peek(Channel::kReadBytes) : Bytes{}; !input.empty()) {
      upstream.consume(response_.gather(input));
      heard = true;
      const Result<> taken = take_head(order);
      if (!taken) co_return Setback{Setback::Final, taken.error()};
      if (answered_) co_return std::nullopt;
      if (response_.text.empty()) co_await job.yield();
      continue;
    }
    if (upstream.at_end() || upstream.read_failed()) co_return on_closed(heard);
    // A request that cannot be sent again stays, since the parent may yet thaw.
    if (watch != nullptr && watch->gives_up() && can_resend(order))
      co_return Setback{Setback::PeerDied, {504, "http_response_timeout", "the parent does not answer"}};
    const bool awaits_client = upload_ && upload_->pump.state() == Pump::State::AwaitsSource;
    const TimePoint deadline = stall.deadline(
        job.loop().now(), activity() + (upload_ ? order.body->activity() : 0),
        awaits_client ? Duration(config_->http.idle_timeout) : std::min(patience(), order.patience));
    if (job.expired(deadline)) {
      if (awaits_client)
        co_return Setback{
            Setback::Final,
            http::bad_request("the request body paused for longer than http.idle_timeout_ms", 408)};
      std::string cause = http::join(connection_->key, " did not reply within upstream.response_timeout_ms");
      co_return Setback{Setback::Final, {504, "http_response_timeout", std::move(cause)}};
    }
    // Apart, because GCC 12 evaluates both arms of a ?: within a co_await.
    const TimePoint next_look = watch != nullptr ? watch->next_look() : kNever;
    co_await job.wait(std::min(deadline, next_look));
  }
}

Fetch::Setback Fetch::on_closed(bool heard) {
  // On a shared SDP link a connect succeeds at once, and a refusal comes afterwards.
  if (channel().error() == ECONNREFUSED) {
    http::Failure failure{502, "connection_refused", http::join(connection_->key, " refused the connection")};
    if (parent() != nullptr) mark_down(*parent(), *config_, services_.loop.now(), failure.cause);
    return {Setback::NeverTaken, std::move(failure)};
  }
  http::Failure failure{502, "connection_terminated",
                        http::join(connection_->key, " closed the connection before it replied")};
  if (connection_->reused && !heard) return {Setback::StaleConnection, std::move(failure)};
  // Over TCP, a parent that is at its limit resets a new connection.
  if (next_proxy() != nullptr && !heard && channel().read_failed())
    mark_down(*parent(), *config_, services_.loop.now(), failure.cause);
  return {Setback::PeerDied, std::move(failure)};
}

Result<> Fetch::take_head(const Order& order) {
  const http::Request& request = order.request;
  if (response_.text.size() > config_->http.header_bytes_max)
    return http::bad_reply("the reply's head is larger than http.header_bytes_max");
  if (const Bytes start = Bytes(response_.text).substr(0, 5); !Bytes("HTTP/").starts_with(start))
    return http::bad_reply("the reply is not HTTP: it begins " + http::excerpt(response_.text));
  if (!response_.complete()) return {};
  if (auto failure = response_.parse(request.is_head() || order.as_head || is_head_only()))
    return std::move(*failure);
  response_.is_immutable = request.is_immutable;
  if (response_.status == 101 && !request.wants_upgrade())
    return http::bad_reply("the origin switched protocols unasked");
  if (response_.status == 407 && next_proxy() != nullptr) {
    const std::string who = "the parent " + parent()->name;
    return parent()->passes_login ? http::denied(who + " needs a user name and password that it knows", 407)
                                  : http::bad_reply(who + " refused our credentials");
  }
  if (response_.is_interim()) {
    if (order.interim != nullptr) order.interim->send_interim(response_);
    response_.clear();
    return {};
  }
  answered_ = true;
  if (parent() != nullptr && parent()->has_failed) parent()->has_failed = false;
  tunnel_ = request.is_connect() ? response_.status / 100 == 2 : response_.status == 101;
  response_.keep_alive &= !tunnel_ && !request.is_connect();
  begin(channel(), response_.framing);
  return {};
}

std::optional<Destination> Fetch::origin() const {
  if (relayed_) return relayed_->origin;
  return parent() == nullptr ? std::optional(connection_->destination) : std::nullopt;
}

void Fetch::recycle() {
  constexpr std::size_t kKeptTextBytesMax = 4096;
  constexpr std::uint64_t kBulkBytes = 16384;
  const bool reusable = answered_ && response_.keep_alive && done() && is_request_sent() && channel().flush();
  if (answered_ && !reusable && !tunnel_ && problem() != nullptr && !tally_.host().empty())
    services_.tallies.book->troubles.note(tally_.host(), "cut");
  tally_.close(answered_ && !done() ? channel().unread_bytes() : 0);
  upload_.reset();
  if (meter_) meter_->count();
  meter_.reset();
  gate = nullptr;
  if (reusable) connection_->has_carried_bulk |= channel().bytes_in - bytes_in_before_ > kBulkBytes;
  if (reusable && !is_logged_in()) {
    services_.put_back(std::move(connection_), *config_);
  } else if (reusable && own_connection_ != nullptr) {
    channel().actor = nullptr;
    *own_connection_ = std::move(connection_);
  }
  connection_.reset();
  relayed_.reset();
  config_.reset();
  response_.clear();
  small_body_.clear();
  parents_.clear();
  answered_ = tunnel_ = false;
  for (std::string* text : {&response_.text, &head_, &small_body_}) {
    if (text->capacity() > kKeptTextBytesMax) std::string().swap(*text);
  }
  services_.spare_fetches.emplace_back(this);
}

}  // namespace proxy::upstream
