// Squid's named ACLs, and the lists of allow and deny lines that use them.
#pragma once

#include <optional>
#include <span>

#include "proxy/squid/acl_values.hpp"

namespace proxy::squid {

class Acls {
 public:
  Acls(const std::vector<Line>& conf, const Logins& logins, Draft& draft);

  // `term` is a name, or "!name". These throw ConfigError if there is no such ACL.
  Bounds bounds(const Line& user, Bytes term, int depth = 0);
  // Whether Squid asks for a password when it comes to this term.
  bool asks_for_login(const Line& user, Bytes term, int depth = 0);
  // The N of an ACL that is only "maxconn N".
  [[nodiscard]] std::optional<std::uint64_t> connection_limit(Bytes name) const;
  [[nodiscard]] bool names_method(Bytes method) const;

  // When a list such as never_direct says "allow". Its lines have the action at word `action_at`.
  Bounds allowed_by(std::span<const Line* const> list, std::size_t action_at);

 private:
  struct Acl {
    std::vector<const Line*> lines;
    std::optional<Bounds> bounds;  // Worked out at its first use, so that an unused one is no omission.
    std::optional<bool> asks_for_login;
  };

  Acl& find(const Line& user, Bytes term, int depth);
  Bounds bounds_of(const Line& line, int depth);

  std::vector<Line> built_in_;
  std::map<std::string, Acl> acls_;
  const Logins& logins_;
  Draft& draft_;
};

// Throws ConfigError if the word is neither "allow" nor "deny".
bool is_allow(const Line& line, std::size_t action_at);

}  // namespace proxy::squid
