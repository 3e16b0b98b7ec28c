// Apart from url.cpp, because Boost.URL is slow to compile.
#include <boost/url/encode.hpp>
#include <boost/url/parse.hpp>
#include <boost/url/rfc/pchars.hpp>
#include <boost/url/url.hpp>

#include "proxy/http/url.hpp"

namespace proxy::http {
namespace {

namespace urls = boost::urls;

// Real paths hold bytes such as | and [ that RFC 3986 forbids, and keys keep them and their escapes as
// written. So those bytes, and %, are escaped once before Boost.URL sees them, and once unescaped afterwards.
std::string escape_after_authority(Bytes text) {
  constexpr auto kAllowed = urls::pchars + urls::grammar::lut_chars("/?#");
  const auto first = text.find_first_of("/?#");
  const bool has_authority = first != Bytes::npos && text.substr(first).starts_with("//");
  const auto rest = has_authority ? std::min(text.find_first_of("/?#", first + 2), text.size()) : 0;
  return std::string(text.substr(0, rest)) + urls::encode(text.substr(rest), kAllowed);
}

}  // namespace

std::string Url::resolve(Bytes reference) const {
  const std::string base_text = escape_after_authority(key);
  const std::string reference_text = escape_after_authority(reference);
  const auto base = urls::parse_uri(base_text);
  const auto relative = urls::parse_uri_reference(reference_text);
  urls::url resolved;
  if (reference.empty() || !base || !relative || !urls::resolve(*base, *relative, resolved)) return {};
  return urls::pct_string_view(resolved.buffer()).decode();
}

std::string Url::same_origin_key(Bytes reference) const {
  Url target;
  const bool valid = !target.parse_absolute(resolve(reference));
  return valid && target.origin == origin ? target.key : "";
}

}  // namespace proxy::http
