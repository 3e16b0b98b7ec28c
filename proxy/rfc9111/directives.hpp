#pragma once

#include "proxy/http/request.hpp"

namespace proxy::rfc9111 {

using Seconds = std::int64_t;
// Larger values mean this one (RFC 9111, section 1.2.2).
inline constexpr Seconds kSecondsMax = Seconds{1} << 31;

std::optional<Seconds> parse_seconds(Bytes text);

// The Cache-Control of a request or a response.
struct Directives {
  static Directives of(const http::Head& head);
  // Of a reply to `request`.
  [[nodiscard]] bool forbids_storing(const http::Request& request) const {
    return no_store && !request.overrides_no_store;
  }

  std::optional<Seconds> max_age;
  std::optional<Seconds> shared_max_age;
  std::optional<Seconds> min_fresh;
  std::optional<Seconds> max_stale;
  std::optional<Seconds> stale_while_revalidate;
  std::optional<Seconds> stale_if_error;
  std::optional<Seconds> ruled_lifetime;  // Not the client's word, but that of cache.rules on its URL.
  bool is_strict = false;                 // As the request is.
  bool reloads = false;                   // The client doubts the stored bytes, so a 304 will not do.
  std::string withheld_fields;            // Named by no-cache="..." or private="...".
  bool no_store = false;
  bool no_cache = false;
  bool is_private = false;
  bool is_public = false;
  bool must_revalidate = false;
  bool proxy_revalidate = false;
  bool must_understand = false;
  bool only_if_cached = false;
};

}  // namespace proxy::rfc9111
