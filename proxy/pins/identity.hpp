// Who a request is, to one pin, with no credential kept.
//
// Each thing that it shows the origin gives a principal: a letter for its kind, and a keyed hash. A token or
// signed link differs at each run, so it counts as those to whom it was issued: each one's root, and a hash
// of the URL that issued it. What was issued to nobody in particular is thus no credential.
#pragma once

#include <functional>

#include "proxy/http/request.hpp"
#include "proxy/pins/manifest.hpp"
#include "proxy/sites/site.hpp"

namespace proxy::pins {

struct Credential {
  enum Kind : std::uint8_t { Field, Cookie, Link, UnknownField, UnknownQuery };
  Kind kind;
  std::string text;
  std::string secret;  // As a reply would have issued it.
};

// A URL as pins know it: with no signature or token, and only a hash of the rest of its query.
struct Place {
  Place(const sites::Site& site, const http::Url& url);

  std::string path;
  std::string query_hash;
  std::string key;
  std::string shown;
  std::string path_token;
  std::string stand_in;  // If the URL is one that a replay gave out.
  bool has_signature = false;
  bool has_unknown_parameter = false;
};

std::vector<Credential> credentials_of(const sites::Site& site, const http::Request& request,
                                       const Place& place, bool parent_takes_login);
std::string secret_of_link(const http::Url& url);

// Whom a secret was issued to; unset if that is not known.
using Issuer = std::function<std::optional<Identity>(const Credential&)>;
Identity identify(Bytes hash_key, const std::vector<Credential>& credentials, const Issuer& issuer);
// Of whoever holds what the reply for `key` issued to `reader`.
Identity identity_through(const Identity& reader, Bytes key);
bool has_credential(const std::vector<Credential>& credentials);

inline std::string root_of(Bytes principal) { return std::string(http::take_until(principal, '-')); }
// Not a mere field or parameter that we do not know.
inline bool is_surely_credential(Bytes principal) { return principal.starts_with('c'); }

}  // namespace proxy::pins
