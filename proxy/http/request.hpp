// Requests are read strictly: what two parsers could frame differently is refused.
#pragma once

#include "proxy/http/head.hpp"
#include "proxy/http/url.hpp"

namespace proxy::http {

// Of credentials or a challenge: NTLM and Negotiate log in the connection, not the request.
bool logs_in_connection(Bytes value);

class Request : public Head {
 public:
  // Of a complete head. The admin port takes `target` as it is; the proxy goes on to parse_url().
  std::optional<Failure> parse();
  std::optional<Failure> parse_url();
  // Of the first bytes of a head, so that what can never become a request is refused without a wait.
  std::optional<Failure> check_start();
  void clear();
  // Of one whose URL has been parsed.
  void copy_from(const Request& other);
  // Drops X-Forwarded-For or, given the client, adds that to it.
  void replace_forwarded_for(const Address* client);
  // All fields of that name as the origin will see them.
  [[nodiscard]] std::optional<std::string> as_forwarded(Bytes name) const;
  [[nodiscard]] bool logs_in_connection() const {
    return has(Name::Authorization) && http::logs_in_connection(get(Name::Authorization));
  }

  [[nodiscard]] bool is_connect() const { return method == "CONNECT"; }
  [[nodiscard]] bool is_get() const { return method == "GET"; }
  [[nodiscard]] bool is_head() const { return method == "HEAD"; }
  [[nodiscard]] bool is_safe() const {
    return is_get() || is_head() || method == "OPTIONS" || method == "TRACE";
  }
  [[nodiscard]] bool is_idempotent() const { return is_safe() || method == "PUT" || method == "DELETE"; }
  [[nodiscard]] bool wants_upgrade() const {
    return has(Name::Upgrade) && minor_version >= 1 && has_member(Name::Connection, "upgrade");
  }

  [[nodiscard]] Bytes key() const { return stored_as.empty() ? url.key : stored_as; }
  // For HTTPS or a listed host, whose clients expect no cache: RFC 9111 alone is too lax for them.
  [[nodiscard]] bool is_strict() const { return !stored_as.empty(); }
  // It has Authorization, or a field that must be treated as that.
  [[nodiscard]] bool has_login() const;

  // Only where the field applies.
  [[nodiscard]] std::optional<std::uint64_t> max_forwards() const {
    const bool applies = has(Name::MaxForwards) && (method == "OPTIONS" || method == "TRACE");
    return applies ? sdp::parse_decimal(get(Name::MaxForwards), UINT64_MAX) : std::nullopt;
  }

  Bytes method;
  Bytes target;
  Url url;
  std::string stored_as;      // Set for HTTPS and listed hosts, whose URLs may hold credentials.
  std::string forwarded_for;  // If not empty, it goes upstream in place of the client's own.
  bool is_protected = false;  // It may have a credential, so its key is one that no public request has.
  // What its site says of its path.
  bool is_immutable = false;
  bool overrides_no_store = false;
  bool follows_redirect = false;  // One, to its own host.

 private:
  std::optional<Failure> find_framing();
  [[nodiscard]] Failure malformed(const char* problem) const;
};

}  // namespace proxy::http
