// The rules see the name first. Every address is checked again before it is used, whether it comes from
// DNS, the pool or the cache, so a name cannot lead somewhere that its address may not.
#include "proxy/exchange/exchange.hpp"
#include "proxy/server/worker.hpp"

namespace proxy {

using access::Verdict;
using LoginState = access::Logins::Login::State;

access::Facts Exchange::facts(const std::optional<Address>& destination) const {
  const bool known = state_.login && state_.login->state == LoginState::Valid;
  return {state_.record.client, request_.method, request_.url.host,
          request_.url.port,    destination,     known ? Bytes(state_.login->user) : Bytes{}};
}

Verdict Exchange::verdict_on(const Address& destination) const {
  const bool by_rules = config_->access.rules_use_destinations;
  return by_rules ? config_->access.decide(facts(destination))
                  : access::Policy::guard(state_.record.client, destination);
}

bool Exchange::deny(const Verdict& verdict) {
  state_.record.denied = true;
  if (verdict.kind == Verdict::Deny)
    return fail(http::denied(http::join("access is denied by ", verdict.rule)));
  return fail(http::denied(
      state_.login ? "the user name or password is wrong" : "this proxy needs a user name and password",
      407));
}

bool Exchange::keep_permitted_addresses() {
  const Verdict first = verdict_on(addresses_.front());
  std::erase_if(addresses_,
                [this](const Address& address) { return verdict_on(address).kind != Verdict::Allow; });
  return !addresses_.empty() || deny(first);
}

Task Exchange::authorize() {
  const http::Url& url = request_.url;
  Verdict verdict = config_->access.decide(facts(url.literal));
  const bool may_need_user = verdict.kind == Verdict::NeedsUser || verdict.kind == Verdict::NeedsAddress;
  if (may_need_user && config_->access.has_password_file && request_.has(http::Name::ProxyAuthorization)) {
    const bool checked = co_await authenticate();
    if (!checked) co_return false;
    verdict = config_->access.decide(facts(url.literal));
  }
  if (verdict.kind != Verdict::NeedsAddress) co_return verdict.kind == Verdict::Allow || deny(verdict);
  state_.resolved = co_await resolve(url.host, url.port);
  co_return state_.resolved&& keep_permitted_addresses();
}

Task Exchange::authenticate() {
  state_.login = worker_.logins.find(config_->access, request_.get(http::Name::ProxyAuthorization));
  Alarm alarm(*this);
  while (state_.login->state == LoginState::Checking) {
    state_.login->settled.subscribe(alarm);
    co_await wait(kNever);
  }
  if (state_.login->state == LoginState::Busy)
    co_return fail(http::denied("too many passwords are waiting to be checked; try again", 503));
  co_return true;
}

}  // namespace proxy
