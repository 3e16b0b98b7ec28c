#include "proxy/sites/key.hpp"

#include <boost/algorithm/hex.hpp>

#include "proxy/http/credentials.hpp"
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

// Its name, unless that may be the secret itself.
std::string shown_parameter(Bytes parameter) {
  constexpr std::size_t kNameBytesMax = 32;
  const Bytes name = parameter.substr(0, parameter.find('='));
  const bool is_name = name.size() < parameter.size() && name.size() <= kNameBytesMax && http::is_token(name);
  return http::join("?", is_name ? name : "");
}

}  // namespace

BareUrl::BareUrl(const Site& site, const http::Url& url) {
  Bytes rest = url.path;
  path = http::take_until(rest, '?');
  query = rest;
  site.path_tokens.erase_from(path);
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

bool is_credential(const Site& site, Bytes field_name) {
  return http::list_contains("authorization, cookie", field_name) ||
         site.credential_fields.contains(field_name) ||
         (http::looks_like_a_credential(field_name) && !site.public_fields.contains(field_name));
}

std::string protected_by(const Site& site, const http::Request& request) {
  for (const http::Field& field : request.fields) {
    const bool is_named = field.id == http::Name::Authorization || field.id == http::Name::Cookie ||
                          site.credential_fields.contains(field.name);
    if (is_named ||
        !(field.hop_by_hop || http::is_harmless(field) || site.public_fields.contains(field.name)))
      return std::string(field.name);
  }
  // The origin may go by the client's address.
  if (!request.forwarded_for.empty() && !site.public_fields.contains("x-forwarded-for"))
    return "X-Forwarded-For";
  Bytes query = request.url.path;
  std::string path(http::take_until(query, '?'));
  while (!query.empty()) {
    const Bytes parameter = http::take_until(query, '&');
    const Bytes name = parameter.substr(0, parameter.find('='));
    if (site.signature_parameters.contains(name) || !site.public_parameters.contains(name))
      return shown_parameter(parameter);
  }
  return site.path_tokens.erase_from(path) ? "/" : "";
}

std::string sha256_in_path(const Site& site, const http::Url& url) {
  std::string digest = http::lowered(site.sha256_paths.captured(BareUrl(site, url).path));
  const bool is_digest = digest.size() == 64 && digest.find_first_not_of("0123456789abcdef") == Bytes::npos;
  return is_digest ? digest : "";
}

void choose_key(const Site* listed, http::Request& request) {
  const http::Url& url = request.url;
  if ((listed == nullptr && !url.secure) || request.is_connect()) return;
  const Site& site = or_unlisted(listed);
  const BareUrl bare(site, url);
  request.stored_as = public_key(url, bare);
  // An empty query is not the same as none, and the origin may answer it otherwise.
  if (bare.query.empty() && !bare.has_signature && url.path.ends_with('?')) request.stored_as += '?';
  request.is_protected = !protected_by(site, request).empty();
  if (request.is_protected) request.stored_as += kProtectedMark;
  request.is_immutable = site.immutable_paths.matches(bare.path) || site.sha256_paths.matches(bare.path);
  request.follows_redirect = site.follows_own_redirects && request.is_immutable && request.is_get();
  request.overrides_no_store = site.storable_paths.matches(bare.path);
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

}  // namespace proxy::sites
