// The small grammar that HTTP's fields share.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <string>

#include "proxy/common.hpp"

namespace proxy::http {

inline constexpr auto kLowerCase = [] {
  std::array<char, 256> table{};
  for (int byte = 0; byte < 256; ++byte)
    table[byte] = static_cast<char>(byte >= 'A' && byte <= 'Z' ? byte + ('a' - 'A') : byte);
  return table;
}();

constexpr char to_lower(char c) { return kLowerCase[static_cast<unsigned char>(c)]; }
constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_alphanumeric(char c) { return is_digit(c) || (to_lower(c) >= 'a' && to_lower(c) <= 'z'); }
constexpr bool is_control(char c) { return static_cast<unsigned char>(c) < 0x20 || c == 0x7F; }

constexpr bool equals_ignoring_case(Bytes left, Bytes right) {
  return std::ranges::equal(left, right, {}, to_lower, to_lower);
}

constexpr Bytes trim(Bytes text) {
  while (!text.empty() && (text.front() == ' ' || text.front() == '\t')) text.remove_prefix(1);
  while (!text.empty() && (text.back() == ' ' || text.back() == '\t')) text.remove_suffix(1);
  return text;
}

constexpr Bytes trim(Bytes text, Bytes blanks) {
  const auto first = text.find_first_not_of(blanks);
  return first == Bytes::npos ? Bytes{} : text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

// Removes and returns what comes before the first `separator`, and drops the separator.
constexpr Bytes take_until(Bytes& text, char separator) {
  const Bytes taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), taken.size() + 1));
  return taken;
}

bool is_token(Bytes text);
bool is_host_name(Bytes host);
std::string lowered(Bytes text);
// Removes and returns the next member of a comma-separated list; commas in quotes do not separate.
// Empty once the list is used up.
Bytes take_member(Bytes& list);
bool list_contains(Bytes list, Bytes member);
// Percent-encodes spaces if asked, and always controls and bytes past ASCII, so that a peer's text
// cannot forge a log line or drive a terminal.
void append_printable(std::string& out, Bytes text, bool keep_spaces);
// A % that begins no escape stays as it is, and so does %00.
std::string percent_decoded(Bytes text);
// For quoting a peer's text in a message: printable, and cut short.
std::string excerpt(Bytes text);

inline void append_number(std::string& out, std::uint64_t value, int base = 10) {
  std::array<char, 20> digits;
  out.append(digits.data(), std::to_chars(digits.begin(), digits.end(), value, base).ptr - digits.data());
}

template <class... Parts>
void append(std::string& out, const Parts&... parts) {
  const auto one = [&out]<class Part>(const Part& part) {
    if constexpr (std::is_integral_v<Part>) {
      append_number(out, static_cast<std::uint64_t>(part));
    } else {
      out.append(Bytes(part));
    }
  };
  (one(parts), ...);
}

template <class... Parts>
std::string join(const Parts&... parts) {
  std::string out;
  append(out, parts...);
  return out;
}

}  // namespace proxy::http
