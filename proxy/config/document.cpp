#include "proxy/config/document.hpp"

#include "proxy/http/text.hpp"

namespace proxy::config {
namespace {

// toml++ limits nested values but not dotted keys, and it walks the tables that they make by recursion.
constexpr int kKeyPartsMax = 8;

// Where the string that opens at `start` ends.
std::size_t end_of_string(Bytes text, std::size_t start) {
  const char quote = text[start];
  const bool multiline = text.substr(start, 3) == std::string(3, quote);
  const Bytes delimiter = text.substr(start, multiline ? 3 : 1);
  std::size_t at = start + delimiter.size();
  while (at < text.size() && !text.substr(at).starts_with(delimiter))
    at += quote == '"' && text[at] == '\\' ? 2 : 1;
  // A multi-line string may end with quotes of its own.
  return multiline ? text.find_first_not_of(quote, at) : at + 1;
}

}  // namespace

toml::table parse_document(Bytes text, const std::string& source) {
  int parts = 1;
  for (std::size_t at = 0; at < text.size();) {
    const char c = text[at];
    if (c == '\n' || c == ',' || c == '=') parts = 1;
    if (c == '.' && ++parts > kKeyPartsMax) {
      throw ConfigError(http::join(source, ":", 1 + std::ranges::count(text.substr(0, at), '\n'),
                                   ": a key has more than ", kKeyPartsMax, " dotted parts"));
    }
    at = c == '"' || c == '\'' ? end_of_string(text, at) : c == '#' ? text.find('\n', at) : at + 1;
  }
  return toml::parse(text, source);
}

}  // namespace proxy::config
