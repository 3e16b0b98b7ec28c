// What a request is stored under, with no credential in it.
//
// On HTTPS or a listed host, a request is protected unless all that it has is known to be no credential. What
// it fetches has a key of its own, which no URL can spell, so the code for public objects cannot come upon
// it.
#pragma once

#include "proxy/http/request.hpp"
#include "proxy/sites/site.hpp"

namespace proxy::sites {

inline constexpr Bytes kProtectedMark = "#protected";

// A URL's path and query, less the credentials that its site puts there.
struct BareUrl {
  BareUrl(const Site& site, const http::Url& url);
  [[nodiscard]] std::string text() const { return query.empty() ? path : path + "?" + query; }

  std::string path;
  std::string query;
  bool has_signature = false;
};

// Removes the parameters that have these names. False if there was none.
bool erase_parameters(std::string& query, const Names& names);

// Known or likely to be one. Whether a request is protected does not rest on this.
bool is_credential(const Site& site, Bytes field_name);
// The first thing in the request that may be a credential: a field's name, "?" and a parameter's name, or "/"
// for a token in the path. Empty if there is none. It is safe to show.
std::string protected_by(const Site& site, const http::Request& request);
// In lower-case hexadecimal; empty unless the path names its content's.
std::string sha256_in_path(const Site& site, const http::Url& url);

// For HTTPS and listed hosts, sets `request.stored_as` and what the site says of its path. `listed` may be
// null.
void choose_key(const Site* listed, http::Request& request);
// What it is stored under when it is asked for with no credential.
std::string public_key_of(const Site* site, const http::Url& url);
// All that this URL may be stored under.
std::vector<std::string> keys_of(const Site* site, const http::Url& url);

}  // namespace proxy::sites
