// What a rule or a route asks of a request.
#pragma once

#include <optional>
#include <set>

#include "proxy/access/domain_set.hpp"
#include "proxy/access/network_set.hpp"
#include "proxy/access/patterns.hpp"
#include "proxy/http/url.hpp"

namespace proxy::access {

struct Facts {
  Address client;
  Bytes method;
  Bytes host;
  std::uint16_t port = 0;
  std::optional<Address> destination;  // Unset until the name is resolved.
  Bytes user;                          // Empty until a password has been checked.
  Bytes full_host;  // What a DNS search domain or a reverse lookup made of `host`, if anything.
  const http::Url* url = nullptr;
  bool has_no_address = false;  // The name does not resolve, so it is in no network.
};

struct PortRange {
  std::uint16_t first;
  std::uint16_t last;
};
bool contains(const std::vector<PortRange>& ranges, std::uint16_t port);

// All conditions that are set must hold; within one, any value will do.
struct Conditions {
  enum class Result : std::uint8_t { No, Yes, NeedsAddress, NeedsUser };
  // Asks for an address or a user only if the answer depends on it.
  [[nodiscard]] Result match(const Facts& facts) const;

  // Whether this or any nested table sets such a condition.
  [[nodiscard]] bool uses_names() const;
  [[nodiscard]] bool uses_destinations() const;
  [[nodiscard]] bool uses_users() const;

  std::optional<NetworkSet> clients;
  std::optional<DomainSet> domains;
  std::optional<NetworkSet> destinations;
  std::optional<std::vector<PortRange>> ports;
  std::optional<std::set<std::string, std::less<>>> methods;
  std::optional<std::set<std::string, std::less<>>> users;  // "*" is anyone with a valid password.
  std::optional<Patterns> domain_patterns;
  std::optional<Patterns> url_patterns;
  std::optional<Patterns> path_patterns;
  std::vector<Conditions> all_of;
  std::vector<Conditions> any_of;  // Empty if it is not set.
  std::vector<Conditions> none_of;
};

}  // namespace proxy::access
