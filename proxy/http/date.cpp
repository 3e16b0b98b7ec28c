#include "proxy/http/date.hpp"

#include <array>
#include <string>
#include <utility>

#include "proxy/http/text.hpp"

namespace proxy::http {
namespace {
constexpr const char* kPreferredFormat = "%a, %d %b %Y %H:%M:%S GMT";

// strptime() forgives short numbers and extra spaces, so the shape is checked first: 0 stands for a digit,
// a for a letter and _ for a digit or a space.
bool has_shape(Bytes text, Bytes shape) {
  return std::ranges::equal(text, shape, [](char c, char wanted) {
    if (wanted == '0' || wanted == '_') return is_digit(c) || (wanted == '_' && c == ' ');
    return wanted == 'a' ? is_alphanumeric(c) : to_lower(c) == to_lower(wanted);
  });
}

}  // namespace

std::optional<std::time_t> parse_date(Bytes text) {
  const char* format = nullptr;
  const Bytes after_day = text.substr(std::min(text.size(), text.find(',')));
  const bool short_year = has_shape(after_day, ", 00-aaa-00 00:00:00 GMT");
  if (has_shape(text, "aaa, 00 aaa 0000 00:00:00 GMT")) format = "%a, %d %b %Y %H:%M:%S";
  if (has_shape(text, "aaa aaa _0 00:00:00 0000")) format = "%a %b %e %H:%M:%S %Y";
  if (short_year) format = "%A, %d-%b-%y %H:%M:%S";
  std::tm parts{};
  if (format == nullptr || strptime(std::string(text).c_str(), format, &parts) == nullptr)
    return std::nullopt;
  return timegm(&parts);
}

Bytes format_date(std::time_t time) {
  thread_local std::array<char, 40> text;
  thread_local std::time_t formatted = -1;
  thread_local std::size_t size = 0;
  if (std::exchange(formatted, time) != time) {
    std::tm parts{};
    size = std::strftime(text.data(), text.size(), kPreferredFormat, gmtime_r(&time, &parts));
  }
  return {text.data(), size};
}

}  // namespace proxy::http
