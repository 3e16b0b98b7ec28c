#include <cstring>

#include "proxy/exchange/exchange.hpp"
#include "proxy/server/worker.hpp"
#include "proxy/upstream/parents.hpp"
#include "proxy/upstream/race.hpp"

namespace proxy {

using Match = access::Conditions::Result;

Task Exchange::resolve(Bytes host, std::uint16_t port) {
  addresses_.clear();
  if (const auto literal = Address::parse_ip(host, port)) {
    addresses_.push_back(*literal);
    co_return true;
  }
  const auto answer = worker_.resolver.resolve(host);
  Alarm alarm(*this);
  while (!answer->ready) {
    answer->beacon.subscribe(alarm);
    co_await wait(kNever);
  }
  for (const Address& address : answer->addresses) addresses_.push_back(address.with_port(port));
  if (!addresses_.empty()) co_return true;
  co_return fail({answer->timed_out ? 504 : 502, answer->timed_out ? "dns_timeout" : "dns_error",
                  http::join("cannot resolve ", host, ": ", answer->problem)});
}

Task Exchange::choose_route() {
  const Route* chosen = &config_->upstream.default_route;
  for (const Route& route : config_->upstream.routes) {
    Match match = route.conditions.match(facts(request_.url.literal));
    if (match == Match::NeedsAddress) {
      // A name that only a parent can resolve is in none of our networks.
      const bool resolved = co_await resolve(request_.url.host, request_.url.port);
      if (resolved) match = route.conditions.match(facts(addresses_.front()));
      state_.failure.reset();
      state_.resolved = false;
    }
    if (match != Match::Yes) continue;
    chosen = &route;
    break;
  }
  parents_ = chosen->parents;
  upstream::rank_parents(parents_, request_.url.key, loop().now());
  state_.record.via_parent = !parents_.empty();
  co_return true;
}

bool Exchange::pass_over_parent() {
  if (parents_.size() < 2) return false;
  parents_.erase(parents_.begin());
  return true;
}

Task Exchange::connect(bool fresh) {
  const http::Url& url = request_.url;
  if (parent() == nullptr) co_return co_await connect_to(url.host, url.port, url.endpoint, fresh);
  for (;;) {
    const Parent& next = *parent();
    const bool connected = co_await connect_to(next.host, next.port, next.pool_key, fresh);
    if (connected) co_return true;
    const TimePoint now = loop().now();
    if (next.down_until.exchange(now + config_->upstream.parent_retry) + config_->upstream.parent_retry <
        now) {
      log::warning(http::join("parent ", next.name,
                              " is down: ", state_.failure ? Bytes(state_.failure->cause) : Bytes{}));
    }
    if (!pass_over_parent()) co_return false;
    state_.failure.reset();
  }
}

Task Exchange::connect_to(Bytes host, std::uint16_t port, Bytes pool_key, bool fresh) {
  auto& upstream = state_.upstream;
  const bool direct = parent() == nullptr;
  upstream = fresh ? nullptr : worker_.upstreams.take(pool_key, *this);
  if (upstream && direct && verdict_on(upstream->address).kind != access::Verdict::Allow) {
    worker_.upstreams.give(std::move(upstream), config_->upstream);
  }
  if (upstream) {
    ++worker_.counters.upstream_reused;
    co_return true;
  }
  if (!direct || !state_.resolved) {
    const bool resolved = co_await resolve(host, port);
    if (!resolved || (direct && !keep_permitted_addresses())) co_return false;
  }
  upstream::Race race{addresses_, pool_key, !direct && parent()->sdp,
                      loop().now() + config_->upstream.connect_timeout};
  const bool connected = co_await upstream::connect_to_any(*this, worker_.upstreams, race);
  ++(connected ? worker_.counters.upstream_opened : worker_.counters.upstream_failed);
  upstream = std::move(race.winner);
  co_return connected || fail_to_connect(pool_key, race.error);
}

bool Exchange::fail_to_connect(Bytes endpoint, int error) {
  std::string cause = http::join("cannot connect to ", endpoint, ": ", std::strerror(error));
  if (error == ETIMEDOUT) return fail({504, "connection_timeout", std::move(cause)});
  if (error != EMFILE && error != ENFILE)
    return fail(
        {502, error == ECONNREFUSED ? "connection_refused" : "destination_unavailable", std::move(cause)});
  if (worker_.shared.out_of_descriptors.allows(loop().now()))
    log::warning(cause + "; raise the hard limit on open files (ulimit -n)");
  return fail({503, "proxy_internal_error", std::move(cause)});
}

}  // namespace proxy
