#include "proxy/pins/blanking.hpp"

#include <re2/re2.h>

#include <boost/algorithm/string/replace.hpp>
#include <nlohmann/json.hpp>

#include "proxy/http/credentials.hpp"
#include "proxy/pins/stand_in.hpp"
#include "proxy/rfc9111/version.hpp"

namespace proxy::pins {
namespace {

bool has_long_signature(Bytes link) {
  static const re2::RE2 signature(R"((?i)[?&][\w-]*(sig|sign|signature|token_*|hmac|jwt|verify)=[^&]{16})",
                                  re2::RE2::Latin1);
  return re2::RE2::PartialMatch(link, signature);
}

bool is_for_one_reply(const http::Field& field) {
  const std::string name = http::lowered(field.name);
  return field.hop_by_hop || name.find("ratelimit") != std::string::npos ||
         http::list_contains("age, alt-svc, cache-status, date, via, x-cache", name);
}

bool names_an_expiry(Bytes name) {
  return name == "exp" || http::lowered(name).ends_with("token-expiration");
}

}  // namespace

std::string Blanker::blanked_token(Bytes token) {
  has_blanked = true;
  issued.push_back({std::string(token), true});
  return blank_for("");
}

std::optional<std::string> Blanker::blanked_link(Bytes reference, bool doubts_all) {
  static const re2::RE2 login("^(https?://)[^/?#]*@", re2::RE2::Latin1);
  std::string plain(reference);
  const bool has_login = re2::RE2::Replace(&plain, login, R"(\1)");
  http::Url url;
  if (url.parse_absolute(plain.starts_with("http") ? plain : url_.resolve(plain))) {
    const bool may_stay = !doubts_all || plain.find('?') == std::string::npos;
    return may_stay ? std::nullopt : std::optional(plain.substr(0, plain.find('?')));
  }
  const sites::Site* site = sites::site_of(sites_, url.host);
  const Place place(sites::or_unlisted(site), url);
  const bool is_signed = has_long_signature(url.path);
  if (!is_signed && !place.has_signature && place.path_token.empty() &&
      !(doubts_all && place.has_unknown_parameter)) {
    const bool drops_login = has_login && (doubts_all || site != nullptr);
    has_blanked |= drops_login;
    return drops_login ? std::optional(plain) : std::nullopt;
  }
  has_blanked = true;
  issued.push_back({secret_of_link(url), is_signed});
  // Some clients follow only links that name no host.
  const bool is_relative = !plain.starts_with("http") && !plain.starts_with("//");
  return http::join(is_relative ? "" : http::join(url.scheme(), url.authority), place.path, "?",
                    kLinkParameter, place.query_hash, "-", blank_for(place.key));
}

std::string Blanker::without_links(Bytes text) {
  // A whole URL, or a quoted path with a query, perhaps with the escapes of JSON or HTML.
  static const re2::RE2 link(
      R"re((https?:\\?/\\?/(?:[^\s"'<>#\\]|\\/|\\u0026)+)|["'<](\\?/[^\s"'<>#?]*\?(?:[^\s"'<>#\\]|\\/|\\u0026)+))re",
      re2::RE2::Latin1);
  std::string out;
  std::size_t done = 0;
  for (std::array<re2::StringPiece, 3> groups;
       link.Match(text, done, text.size(), re2::RE2::UNANCHORED, groups.data(), groups.size());) {
    const Bytes written(groups[1].empty() ? groups[2] : groups[1]);
    std::string plain(written);
    boost::replace_all(plain, "\\/", "/");
    for (const char* ampersand : {"\\u0026", "&amp;"}) boost::replace_all(plain, ampersand, "&");
    const auto start = static_cast<std::size_t>(written.data() - text.data());
    http::append(out, text.substr(done, start - done),
                 blanked_link(plain, false).value_or(std::string(written)));
    done = start + written.size();
  }
  return out.append(text.substr(done));
}

std::string Blanker::without_echoes(std::string text) {
  for (const Credential& credential : credentials_) {
    if (credential.kind != Credential::Field || credential.secret.size() < kEchoedBytesMin ||
        text.find(credential.secret) == std::string::npos)
      continue;
    has_blanked = true;
    boost::replace_all(text, credential.secret, blank_for(""));
  }
  return text;
}

std::string Blanker::without_tokens(Bytes text, bool gives_tokens) {
  constexpr std::size_t kTokenReplyBytesMax = 65536;
  // Writing it out again recurses.
  constexpr std::ptrdiff_t kNestsMax = 256;
  if (text.size() > kTokenReplyBytesMax ||
      std::ranges::count(text, '[') + std::ranges::count(text, '{') > kNestsMax)
    return std::string(text);
  auto reply = nlohmann::json::parse(text, nullptr, false);
  if (!reply.is_object() || (!gives_tokens && !reply.contains("access_token"))) return std::string(text);
  const std::size_t earlier = issued.size();
  for (const auto& [name, value] : reply.items()) {
    if (value.is_string() && http::lowered(name).ends_with("token") && !value.get<std::string>().empty())
      value = blanked_token(value.get<std::string>());
    if (value.is_number() && names_an_expiry(name)) value = kExpiryBlank;
  }
  if (issued.size() == earlier) return std::string(text);
  reply.erase("issued_at");
  return boost::replace_all_copy(reply.dump(), http::join("\"", kExpiryBlank, "\""), kExpiryBlank);
}

std::string Blanker::document(Bytes text, bool gives_tokens) {
  return without_echoes(without_links(without_tokens(text, gives_tokens)));
}

std::string Blanker::value_of(const http::Field& field) {
  if (field.id == http::Name::Location || field.id == http::Name::ContentLocation)
    return blanked_link(field.value, true).value_or(std::string(field.value));
  if (names_an_expiry(field.name)) {
    has_blanked = true;
    return std::string(kExpiryBlank);
  }
  static const re2::RE2 token_name("(?i)(token|secret|api-?key|authorization|session|password|jwt)$");
  return re2::RE2::PartialMatch(field.name, token_name) && !field.value.empty() ? blanked_token(field.value)
                                                                                : without_links(field.value);
}

std::string Blanker::head(const http::Response& reply, bool is_part) {
  std::string text = is_part ? "HTTP/1.1 200 OK\r\n" : "";
  if (!is_part) reply.append_status_line(text);
  for (const http::Field& field : reply.fields) {
    if (field.id == http::Name::SetCookie) {
      issued.push_back({std::string(http::trim(field.value.substr(0, field.value.find(';')))), false});
    } else if (!is_for_one_reply(field) && !(is_part && rfc9111::describes_content(field))) {
      http::append(text, field.name, ": ", value_of(field), "\r\n");
    }
  }
  return without_echoes(text + "\r\n");
}

}  // namespace proxy::pins
