#include "proxy/access/caller.hpp"

namespace proxy::access {

Bytes Caller::user() const {
  return login && login->state == Logins::Login::State::Valid ? Bytes(login->user) : Bytes{};
}

Facts Caller::facts(const std::optional<Address>& destination, Bytes full_name) const {
  return {client, request->method, request->url.host, request->url.port, destination, user(), full_name};
}

Verdict Caller::verdict_on(const Address& address, Bytes full_name) const {
  if (relay == Relay::FromAnotherHost && differs_by_host(address))
    return {Verdict::Deny, "the built-in rule that keeps a member's loopback and link to its own host"};
  const bool rules_may_differ = policy->rules_use_destinations || !full_name.empty();
  return rules_may_differ ? policy->decide(facts(address, full_name)) : Policy::guard(client, address);
}

Result<> Caller::keep_permitted(std::vector<Address>& addresses, Bytes full_name) const {
  const Verdict first = verdict_on(addresses.front(), full_name);
  std::erase_if(addresses, [&](const Address& address) {
    return verdict_on(address, full_name).kind != Verdict::Allow;
  });
  if (addresses.empty()) return denial(first);
  return {};
}

http::Failure Caller::denial(const Verdict& verdict) const {
  if (verdict.kind == Verdict::Deny) return http::denied(http::join("access is denied by ", verdict.rule));
  return http::denied(
      login ? "the user name or password is wrong" : "this proxy needs a user name and password", 407);
}

}  // namespace proxy::access
