#include "proxy/squid/regex.hpp"

#include <fmt/format.h>

#include "proxy/access/patterns.hpp"
#include "proxy/http/text.hpp"

namespace proxy::squid {
namespace {

constexpr Bytes kSameEscapes = R"(wWbB.[]{}()*+?^$|\/-_:=&%@~,;!#)";

void append_byte(std::string& out, char c) {
  const auto byte = static_cast<unsigned char>(c);
  out += byte > 0x7E || byte < 0x20 ? fmt::format("\\x{:02x}", byte) : std::string(1, c);
}

// From just after the [. Within one, POSIX takes a backslash for itself.
bool copy_bracket(Bytes& rest, std::string& out) {
  if (rest.starts_with('^')) {
    out += '^';
    rest.remove_prefix(1);
  }
  for (bool first = true; !rest.empty(); first = false) {
    if (rest.starts_with("[.") || rest.starts_with("[=")) return false;
    if (const auto end = rest.find(":]"); rest.starts_with("[:") && end != Bytes::npos) {
      out += rest.substr(0, end + 2);
      rest.remove_prefix(end + 2);
      continue;
    }
    const char c = rest.front();
    rest.remove_prefix(1);
    if (c == '\\' || c == '[' || (c == ']' && first)) out += '\\';
    append_byte(out, c);
    if (c == ']' && !first) return true;
  }
  return false;
}

}  // namespace

std::optional<std::string> to_re2(Bytes posix, bool ignore_case) {
  std::string out;
  bool has_any_character = false;
  for (Bytes rest = posix; !rest.empty();) {
    if (rest.starts_with("(?") || rest.starts_with("{,")) return std::nullopt;
    const char c = rest.front();
    rest.remove_prefix(1);
    append_byte(out, c);
    has_any_character |= c == '.';
    if (c == '[' && !copy_bracket(rest, out)) return std::nullopt;
    if (c != '\\') continue;
    // \d is a plain d there, \1 looks back, and \< is an anchor.
    if (rest.empty() || kSameEscapes.find(rest.front()) == Bytes::npos) return std::nullopt;
    out += rest.front();
    rest.remove_prefix(1);
  }
  // A decoded URL may hold a newline, which a POSIX dot matches.
  if (ignore_case || has_any_character)
    out = http::join("(?", ignore_case ? "i" : "", has_any_character ? "s" : "", ")", out);
  return access::Patterns().add(out).empty() ? std::optional(out) : std::nullopt;
}

}  // namespace proxy::squid
