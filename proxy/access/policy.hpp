// Who may fetch what. A decision is a pure function of the request's facts.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "proxy/access/domain_set.hpp"
#include "proxy/access/network_set.hpp"

namespace proxy::access {

struct Facts {
  Address client;
  Bytes method;
  Bytes host;
  std::uint16_t port = 0;
  std::optional<Address> destination;  // Unset until the name is resolved.
  Bytes user;                          // Empty until a password has been checked.
  Bytes full_host;                     // What a DNS search domain made of `host`, if anything.
};

struct PortRange {
  std::uint16_t first;
  std::uint16_t last;
};
bool contains(const std::vector<PortRange>& ranges, std::uint16_t port);

// All conditions that are set must hold; within one, any value will do.
struct Conditions {
  enum class Result : std::uint8_t { No, Yes, NeedsAddress, NeedsUser };
  [[nodiscard]] Result match(const Facts& facts) const;

  std::optional<NetworkSet> clients;
  std::optional<DomainSet> domains;
  std::optional<NetworkSet> destinations;
  std::optional<std::vector<PortRange>> ports;
  std::optional<std::set<std::string, std::less<>>> methods;
  std::optional<std::set<std::string, std::less<>>> users;  // "*" is anyone with a valid password.
};

struct Rule {
  std::string name;
  bool allow = false;
  Conditions conditions;
};

struct Verdict {
  enum Kind : std::uint8_t { Allow, Deny, NeedsAddress, NeedsUser };
  Kind kind = Allow;
  Bytes rule;  // What denied.
};

struct Policy {
  // An Allow given without a destination is provisional: guard() must still pass the address.
  [[nodiscard]] Verdict decide(const Facts& facts) const;
  // Whether some name asks for a password, which DNS could yet turn out to have led to.
  [[nodiscard]] bool names_domains_with_users() const;
  // The built-in limits on destinations, which only a rule that allows the network by name lifts.
  [[nodiscard]] static Verdict guard(const Address& client, const Address& destination);

  std::optional<NetworkSet> clients;  // Unset: this host and private networks.
  std::vector<PortRange> connect_ports;
  std::vector<Rule> rules;
  bool allow_by_default = true;
  bool has_password_file = false;
  bool lower_case_user_names = false;
  bool everyone_authenticates = false;  // There are passwords, and no rule says who needs one.
  bool rules_use_destinations = false;
  std::map<std::string, std::string, std::less<>> password_hashes;
};

bool is_on_this_host(const Address& client);
// Such an address leads somewhere else from each host.
inline bool differs_by_host(const Address& destination) {
  return destination.is_loopback() || destination.is_wildcard() || destination.is_link_local();
}

}  // namespace proxy::access
