#include "proxy/http/text.hpp"

namespace proxy::http {

bool is_token(Bytes text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) {
    return is_alphanumeric(c) || Bytes("!#$%&'*+-.^_`|~").find(c) != Bytes::npos;
  });
}

bool is_host_name(Bytes host) {
  constexpr std::size_t kHostBytesMax = 253;
  char before = '.';
  for (const char c : host) {
    if (c == '.' ? before == '.' : !is_alphanumeric(c) && c != '-' && c != '_') return false;
    before = c;
  }
  return before != '.' && host.size() <= kHostBytesMax;
}

std::string lowered(Bytes text) {
  std::string result(text);
  std::ranges::transform(result, result.begin(), to_lower);
  return result;
}

Bytes take_member(Bytes& list) {
  while (!list.empty()) {
    // Most lists have one member, whose quotes need no reading.
    std::size_t end = list.find(',') == Bytes::npos ? list.size() : 0;
    for (bool quoted = false; end < list.size() && (quoted || list[end] != ','); ++end) {
      if (list[end] == '"') quoted = !quoted;
      if (list[end] == '\\' && quoted) ++end;
    }
    const Bytes member = trim(list.substr(0, end));
    list.remove_prefix(std::min(list.size(), end + 1));
    if (!member.empty()) return member;
  }
  return {};
}

bool list_contains(Bytes list, Bytes member) {
  if (list.size() <= member.size()) return equals_ignoring_case(list, member);
  while (!list.empty()) {
    if (equals_ignoring_case(take_member(list), member)) return true;
  }
  return false;
}

void append_printable(std::string& out, Bytes text, bool keep_spaces) {
  constexpr Bytes kHex = "0123456789ABCDEF";
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if ((byte > ' ' && byte < 0x7F) || (c == ' ' && keep_spaces)) {
      out += c;
    } else {
      out += {'%', kHex[byte >> 4], kHex[byte & 0xF]};
    }
  }
}

std::string percent_decoded(Bytes text) {
  std::string decoded;
  while (!text.empty()) {
    unsigned char byte = 0;
    const bool is_escape = text.size() >= 3 && text.front() == '%' &&
                           std::from_chars(&text[1], &text[1] + 2, byte, 16).ptr == &text[1] + 2 && byte != 0;
    decoded += is_escape ? static_cast<char>(byte) : text.front();
    text.remove_prefix(is_escape ? 3 : 1);
  }
  return decoded;
}

std::string excerpt(Bytes text) {
  constexpr std::size_t kLengthMax = 120;
  std::string out = "\"";
  append_printable(out, text.substr(0, kLengthMax), true);
  return out + (text.size() > kLengthMax ? "...\"" : "\"");
}

}  // namespace proxy::http
