#include "proxy/sites/key.hpp"

#include <boost/algorithm/hex.hpp>

#include "proxy/http/digest.hpp"

namespace proxy::sites {
namespace {

// A query may hold a credential that we do not know of, so the disk sees only its hash.
std::string public_key(const http::Url& url, const BareUrl& bare) {
  std::string key = http::join(url.origin, bare.path);
  if (!bare.query.empty())
    http::append(key, "?sha256=", boost::algorithm::hex_lower(http::sha256(bare.query)));
  return key;
}

bool has_credential_field(const Site& site, const http::Request& request) {
  return request.has(http::Name::Authorization) || request.has(http::Name::Cookie) ||
         std::ranges::any_of(request.fields, [&site](const http::Field& field) {
           return site.credential_fields.contains(field.name);
         });
}

const Site& or_unlisted(const Site* site) {
  static const Site unlisted;
  return site != nullptr ? *site : unlisted;
}

}  // namespace

BareUrl::BareUrl(const Site& site, const http::Url& url) {
  Bytes rest = url.path;
  path = http::take_until(rest, '?');
  query = rest;
  has_token = site.path_tokens.erase_from(path);
  if (!path.starts_with('/')) path.insert(0, "/");
  has_signature = erase_parameters(query, site.signature_parameters);
}

bool erase_parameters(std::string& query, const Names& names) {
  std::string kept;
  bool erased = false;
  for (Bytes rest = query; !rest.empty();) {
    const Bytes parameter = http::take_until(rest, '&');
    const bool is_named = names.contains(parameter.substr(0, parameter.find('=')));
    erased |= is_named;
    if (!is_named) http::append(kept, kept.empty() ? "" : "&", parameter);
  }
  if (erased) query = std::move(kept);
  return erased;
}

void choose_key(const Site* site, http::Request& request) {
  const http::Url& url = request.url;
  if ((site == nullptr && !url.secure) || request.is_connect()) return;
  const BareUrl bare(or_unlisted(site), url);
  request.stored_as = public_key(url, bare);
  // An empty query is not the same as none, and the origin may answer it otherwise.
  if (bare.query.empty() && !bare.has_signature && url.path.ends_with('?')) request.stored_as += '?';
  if (site != nullptr && (bare.has_token || bare.has_signature || has_credential_field(*site, request)))
    request.stored_as += kProtectedMark;
}

std::string public_key_of(const Site* site, const http::Url& url) {
  return site == nullptr && !url.secure ? url.key : public_key(url, BareUrl(or_unlisted(site), url));
}

std::vector<std::string> keys_of(const Site* site, const http::Url& url) {
  std::vector<std::string> keys{url.key};
  if (site == nullptr && !url.secure) return keys;
  if (std::string key = public_key_of(site, url); key != url.key) keys.push_back(std::move(key));
  for (std::size_t index = keys.size(); index-- > 0;) keys.push_back(http::join(keys[index], kProtectedMark));
  return keys;
}

std::string stripes_key(Bytes key) {
  const std::size_t mark = key.size() - (is_protected(key) ? kProtectedMark.size() : 0);
  return http::join(key.substr(0, mark), kStripesMark, key.substr(mark));
}

std::vector<std::string> keys_to_purge(const Site* site, const http::Url& url) {
  std::vector<std::string> keys = keys_of(site, url);
  for (std::size_t index = keys.size(); index-- > 0;) keys.push_back(stripes_key(keys[index]));
  return keys;
}

}  // namespace proxy::sites
