// Who makes a request, and what the rules let them reach with it.
//
// The rules see the name first. Every destination is checked again before it is used, whether it comes from
// DNS, the pool or the cache, so a name cannot lead somewhere that its address or its full name may not.
#pragma once

#include "proxy/access/logins.hpp"
#include "proxy/http/request.hpp"
#include "proxy/http/result.hpp"

namespace proxy::access {

struct Caller {
  const Policy* policy = nullptr;
  const http::Request* request = nullptr;
  Address client;
  std::shared_ptr<const Logins::Login> login;  // Null if no password was checked.

  // Set if the client came in at a member of the cluster, which has passed its request on.
  enum class Relay : std::uint8_t { None, FromThisHost, FromAnotherHost };
  Relay relay = Relay::None;
  std::string account;                     // Then: whose share of the uplink it uses,
  std::string usage_name;                  // and who it is in `sdproxy usage`.
  std::optional<std::uint32_t> unix_user;  // If it is on this host.

  // These two are set only under access.squid_dns_rules.
  std::string reverse_name;
  bool has_no_address = false;

  [[nodiscard]] bool is_relayed() const { return relay != Relay::None; }
  // Empty unless the password was right.
  [[nodiscard]] Bytes user() const;
  [[nodiscard]] Facts facts(const std::optional<Address>& destination, Bytes full_name = {}) const;
  // By the URL alone.
  [[nodiscard]] Verdict verdict() const { return policy->decide(facts(request->url.literal)); }
  [[nodiscard]] bool may_reach(const Destination& destination) const {
    return verdict_on(destination.address, destination.full_name).kind == Verdict::Allow;
  }
  // Drops the addresses that are not allowed, and fails if none is left.
  Result<> keep_permitted(std::vector<Address>& addresses, Bytes full_name) const;
  [[nodiscard]] http::Failure denial(const Verdict& verdict) const;

 private:
  [[nodiscard]] Verdict verdict_on(const Address& address, Bytes full_name) const;
};

}  // namespace proxy::access
