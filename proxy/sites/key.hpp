// What a request is stored under, with no credential in it.
//
// What a credential has fetched from a listed host has a key of its own, which no URL can spell. So the code
// for public objects cannot come upon it, and nor can an older release that opens the same disk.
#pragma once

#include "proxy/http/request.hpp"
#include "proxy/sites/site.hpp"

namespace proxy::sites {

inline constexpr Bytes kProtectedMark = "#protected";

inline bool is_protected(Bytes key) { return key.ends_with(kProtectedMark); }

// The stripes that this member owns are an object apart, which only members can ask for.
inline constexpr Bytes kStripesMark = "#stripes";
std::string stripes_key(Bytes key);
inline bool is_stripes_key(Bytes key) { return key.find(kStripesMark) != Bytes::npos; }

// A URL's path and query, less the credentials that its site puts there.
struct BareUrl {
  BareUrl(const Site& site, const http::Url& url);
  [[nodiscard]] std::string text() const { return query.empty() ? path : path + "?" + query; }

  std::string path;
  std::string query;
  bool has_token = false;
  bool has_signature = false;
};

// Removes the parameters that have these names. False if there was none.
bool erase_parameters(std::string& query, const Names& names);

// Sets `request.stored_as`, where that is not simply its URL. `site` is null for a host that is not listed.
void choose_key(const Site* site, http::Request& request);
// What it is stored under when it is asked for with no credential.
std::string public_key_of(const Site* site, const http::Url& url);
// All that this URL may be stored under.
std::vector<std::string> keys_of(const Site* site, const http::Url& url);
// With its stripes. Those are of one named version, so only a purge has cause to remove them.
std::vector<std::string> keys_to_purge(const Site* site, const http::Url& url);

}  // namespace proxy::sites
