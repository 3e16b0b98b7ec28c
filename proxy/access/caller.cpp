#include "proxy/access/caller.hpp"

namespace proxy::access {

Bytes Caller::user() const {
  return login && login->state == Logins::Login::State::Valid ? Bytes(login->user) : Bytes{};
}

Facts Caller::facts(const std::optional<Address>& destination, Bytes full_name) const {
  return {client,
          request->method,
          request->url.host,
          request->url.port,
          destination,
          user(),
          full_name.empty() ? reverse_name : full_name,
          &request->url,
          has_no_address};
}

Verdict Caller::verdict_on(const Address& address, Bytes full_name) const {
  if (relay == Relay::FromAnotherHost && differs_by_host(address))
    return {Verdict::Deny, "the built-in rule that keeps a member's loopback and link to its own host"};
  const bool rules_may_differ = policy->rules_use_destinations || !full_name.empty();
  return rules_may_differ ? policy->decide(facts(address, full_name)) : Policy::guard(client, address);
}

Result<> Caller::keep_permitted(std::vector<Address>& addresses, Bytes full_name) const {
  std::optional<Verdict> first_denial;
  std::erase_if(addresses, [&](const Address& address) {
    const Verdict verdict = verdict_on(address, full_name);
    if (verdict.kind != Verdict::Allow && !first_denial) first_denial = verdict;
    return verdict.kind != Verdict::Allow;
  });
  if (first_denial && (addresses.empty() || policy->squid_dns_rules)) return denial(*first_denial);
  return {};
}

http::Failure Caller::denial(const Verdict& verdict) const {
  if (verdict.kind == Verdict::Deny)
    return {403, "http_request_denied", http::join("access is denied by ", verdict.rule), verdict.rule};
  return http::denied(
      login ? "the user name or password is wrong" : "this proxy needs a user name and password", 407);
}

}  // namespace proxy::access
