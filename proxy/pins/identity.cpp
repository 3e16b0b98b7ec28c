#include "proxy/pins/identity.hpp"

#include <set>

#include "proxy/http/base64.hpp"
#include "proxy/http/credentials.hpp"
#include "proxy/http/digest.hpp"
#include "proxy/pins/stand_in.hpp"
#include "proxy/sites/key.hpp"

namespace proxy::pins {
namespace {

Bytes name_of_parameter(Bytes parameter) { return parameter.substr(0, parameter.find('=')); }

// What `whole` has and `rest` lacks.
std::string cut_from(Bytes whole, Bytes rest) {
  const auto same = std::ranges::mismatch(whole, rest).in1 - whole.begin();
  return std::string(whole.substr(same, whole.size() - std::min(whole.size(), rest.size())));
}

std::string secret_in(Bytes value) {
  Bytes rest = value;
  const Bytes scheme = http::take_until(rest, ' ');
  if (!http::equals_ignoring_case(scheme, "basic"))
    return std::string(rest.empty() ? value : http::trim(rest));
  const std::string login = http::decode_base64(http::trim(rest));
  const std::string password = login.substr(login.find(':') + 1);
  return password.empty() ? login.substr(0, login.find(':')) : password;
}

}  // namespace

Place::Place(const sites::Site& site, const http::Url& url) {
  const sites::BareUrl bare(site, url);
  path = bare.path;
  path_token = cut_from(url.path.substr(0, url.path.find('?')), path);
  has_signature = bare.has_signature;
  if (Bytes query = bare.query; query.starts_with(kLinkParameter)) {
    query.remove_prefix(kLinkParameter.size());
    query_hash = http::take_until(query, '-');
    stand_in = query.empty() ? "-" : query;
    has_unknown_parameter = !query_hash.empty();
  } else if (!query.empty()) {
    // Clients order and escape the same parameters differently.
    const auto by_name = [](Bytes one, Bytes other) {
      return name_of_parameter(one) < name_of_parameter(other);
    };
    std::multiset<std::string, decltype(by_name)> parameters;
    while (!query.empty()) parameters.insert(http::percent_decoded(http::take_until(query, '&')));
    std::string all;
    for (const std::string& parameter : parameters) {
      http::append(all, parameter.size(), " ", parameter);
      has_unknown_parameter |= !site.public_parameters.contains(name_of_parameter(parameter));
    }
    query_hash = http::to_hex(http::sha256(all));
  }
  http::append_printable(key, http::join(url.origin, path, query_hash.empty() ? "" : "?", query_hash), false);
  http::append_printable(
      shown, http::join(url.scheme(), url.authority, has_unknown_parameter ? path + "?" : bare.text()),
      false);
}

std::string secret_of_link(const http::Url& url) { return http::percent_decoded(url.key); }

std::vector<Credential> credentials_of(const sites::Site& site, const http::Request& request,
                                       const Place& place, bool parent_takes_login) {
  std::vector<Credential> found;
  const auto add = [&](Credential::Kind kind, Bytes name, Bytes value, std::string secret) {
    found.push_back(
        {kind, http::join(request.url.origin, " ", http::lowered(name), " ", value), std::move(secret)});
  };
  for (const http::Field& field : request.fields) {
    if (field.id == http::Name::Cookie) {
      for (Bytes rest = field.value; !rest.empty();) {
        const Bytes cookie = http::trim(http::take_until(rest, ';'));
        add(Credential::Cookie, field.name, cookie, std::string(cookie));
      }
    } else if (field.id == http::Name::ProxyAuthorization
                   ? parent_takes_login
                   : !field.hop_by_hop && sites::is_credential(site, field.name)) {
      add(Credential::Field, field.name, field.value, secret_in(field.value));
    } else if (!field.hop_by_hop && !http::is_harmless(field) && !site.public_fields.contains(field.name)) {
      add(Credential::UnknownField, field.name, field.value, secret_in(field.value));
    }
  }
  if (!request.forwarded_for.empty() && !site.public_fields.contains("x-forwarded-for"))
    add(Credential::UnknownField, "x-forwarded-for", request.forwarded_for, "");
  const std::string link = secret_of_link(request.url);
  if (!place.stand_in.empty()) add(Credential::Link, "?", link, place.stand_in);
  if (place.has_signature) add(Credential::Link, "?", link, link);
  if (!place.path_token.empty()) add(Credential::Link, "/", place.path_token, link);
  if (place.has_unknown_parameter) add(Credential::UnknownQuery, "?", place.query_hash, "");
  return found;
}

bool has_credential(const std::vector<Credential>& credentials) {
  return std::ranges::any_of(credentials, [](const Credential& one) {
    return one.kind == Credential::Field || one.kind == Credential::Link;
  });
}

Identity identify(Bytes hash_key, const std::vector<Credential>& credentials, const Issuer& issuer) {
  Identity identity;
  for (const Credential& credential : credentials) {
    if (std::optional<Identity> issued = credential.secret.empty() ? std::nullopt : issuer(credential)) {
      identity.merge(*issued);
    } else {
      identity.insert(http::join(credential.kind < Credential::UnknownField ? "c" : "u",
                                 http::to_hex(http::hmac_sha256(hash_key, credential.text).substr(0, 16))));
    }
  }
  return identity;
}

Identity identity_through(const Identity& reader, Bytes key) {
  Identity holder;
  for (const std::string& principal : reader)
    holder.insert(http::join(root_of(principal), "-", scope_of(key)));
  return holder;
}

}  // namespace proxy::pins
