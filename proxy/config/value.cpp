#include "proxy/config/value.hpp"

#include <fmt/ranges.h>

#include <numeric>

#include "proxy/http/text.hpp"

namespace proxy::config {
namespace {

std::size_t edit_distance(Bytes from, Bytes to) {
  if (from != to && std::ranges::is_permutation(from, to)) return 1;  // Letters swapped are one slip.
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t at = 1; at < row.size(); ++at) {
      const std::size_t replaced =
          std::exchange(diagonal, row[at]) + (http::to_lower(c) == to[at - 1] ? 0 : 1);
      row[at] = std::min({replaced, row[at] + 1, row[at - 1] + 1});
    }
  }
  return row.back();
}

std::optional<std::uint64_t> parse_size(Bytes text) {
  constexpr std::array<std::pair<Bytes, std::uint64_t>, 10> kUnits{{{"", 1},
                                                                    {"b", 1},
                                                                    {"kib", 1ULL << 10},
                                                                    {"mib", 1ULL << 20},
                                                                    {"gib", 1ULL << 30},
                                                                    {"tib", 1ULL << 40},
                                                                    {"kb", 1'000},
                                                                    {"mb", 1'000'000},
                                                                    {"gb", 1'000'000'000},
                                                                    {"tb", 1'000'000'000'000}}};
  const Bytes digits = text.substr(0, text.find_first_not_of("0123456789"));
  for (const auto& [unit, bytes] : kUnits) {
    if (!http::equals_ignoring_case(http::trim(text.substr(digits.size())), unit)) continue;
    if (const auto count = sdp::parse_decimal(digits, INT64_MAX / bytes)) return *count * bytes;
  }
  return std::nullopt;
}

}  // namespace

std::string unknown_key(Bytes key, std::span<const Bytes> known) {
  const std::string written = http::lowered(key.substr(0, 100));
  const auto leaf = [](Bytes name) { return name.substr(name.rfind('.') + 1); };
  // A key in the wrong section is likelier than a slip that changes most of its letters.
  const auto distance = [&](Bytes name) {
    return std::min(edit_distance(written, name), 1 + edit_distance(leaf(written), leaf(name)));
  };
  // A slip, or a key without the words that follow it, such as a unit.
  std::vector<Bytes> alike;
  std::ranges::copy_if(known, std::back_inserter(alike), [&](Bytes name) {
    return edit_distance(leaf(written), leaf(name)) <= std::max<std::size_t>(leaf(written).size() / 5, 1) ||
           name.starts_with(written + "_");
  });
  if (!alike.empty())
    return fmt::format("unknown key; did you mean {}?", *std::ranges::min_element(alike, {}, distance));
  const Bytes section = Bytes(written).substr(0, written.rfind('.') + 1);
  std::ranges::copy_if(known, std::back_inserter(alike), [&](Bytes name) {
    return name.starts_with(section) && name.find('.', section.size()) == Bytes::npos;
  });
  const bool has_siblings = alike.size() > 1;
  return has_siblings ? fmt::format("unknown key; those here are {}", fmt::join(alike, ", "))
                      : "unknown key; `sdproxy check` without a config lists the keys";
}

std::string Value::complaint(const std::string& cause) const {
  const auto& source = node_->source();
  const std::string place =
      origin_.empty() && source.path ? fmt::format("{}:{}", *source.path, source.begin.line) : origin_;
  std::string key;
  http::append_printable(key, Bytes(key_).substr(0, 200), true);
  return fmt::format("{}: {}: {}", place, key, cause);
}

Value Value::child(const toml::node& node, Bytes name) const {
  return {node, name.empty() || key_.empty() ? http::join(key_, name) : http::join(key_, ".", name), origin_};
}

bool Value::flag() const {
  if (const auto* value = node_->as_boolean()) return value->get();
  reject("must be true or false, without quotes");
}

std::uint64_t Value::number(std::uint64_t least, std::uint64_t most) const {
  const auto* value = node_->as_integer();
  if (value == nullptr || std::cmp_less(value->get(), least) || std::cmp_greater(value->get(), most)) {
    reject(fmt::format("must be a whole number from {} to {}", least, most));
  }
  return value->get();
}

std::uint64_t Value::size(std::uint64_t least, std::uint64_t most) const {
  const auto bytes = parse_size(node_->is_string() || node_->is_integer() ? text() : "");
  if (!bytes) reject("must be a number of bytes, or a whole number with a unit such as \"64MiB\"");
  if (*bytes < least || *bytes > most) reject(fmt::format("must be from {} to {} bytes", least, most));
  return *bytes;
}

std::string Value::text() const {
  if (const auto* value = node_->as_integer()) return std::to_string(value->get());
  const auto* value = node_->as_string();
  if (value == nullptr) reject("must be a string in quotes");
  if (std::ranges::any_of(http::trim(value->get()), http::is_control))
    reject("may not hold control characters");
  return std::string(http::trim(value->get()));
}

std::size_t Value::choice(std::span<const Bytes> choices) const {
  const auto found = std::ranges::find(choices, http::lowered(node_->is_string() ? text() : ""));
  if (found == choices.end()) reject(fmt::format("must be one of \"{}\"", fmt::join(choices, "\", \"")));
  return found - choices.begin();
}

std::filesystem::path Value::path() const {
  const auto& file = node_->source().path;
  return origin_.empty() && file ? std::filesystem::path(*file).parent_path() / text()
                                 : std::filesystem::path(text());
}

std::vector<Value> Value::list() const {
  const auto* array = node_->as_array();
  if (array == nullptr) return {*this};
  std::vector<Value> elements;
  for (const toml::node& element : *array) elements.push_back(child(element, {}));
  return elements;
}

std::map<std::string, Value> Value::members(std::span<const Bytes> known) const {
  const auto* table = node_->as_table();
  if (table == nullptr) reject(fmt::format("must be a table: write [[{}]]", key_));
  std::map<std::string, Value> result;
  for (const auto& [name, node] : *table) {
    const Value member = child(node, name.str());
    if (std::ranges::find(known, name.str()) == known.end()) member.reject(unknown_key(name.str(), known));
    result.emplace(name.str(), member);
  }
  return result;
}

void Value::read_lines(const std::function<const char*(Bytes)>& accept) const {
  const auto file = path();
  std::string content;
  try {
    content = read_text_file(file);
  } catch (const ConfigError& error) {
    reject(error.what());
  }
  // A lone CR ends a line too, or a whole file could hide behind one comment.
  for (std::size_t at = content.find('\r'); at != std::string::npos; at = content.find('\r', at + 1)) {
    content[at] = content[at + 1] == '\n' ? ' ' : '\n';
  }
  Bytes rest = content;
  for (std::size_t number = 1; !rest.empty(); ++number) {
    const Bytes line = http::trim(http::take_until(rest, '\n'));
    if (line.empty() || line.starts_with('#')) continue;
    if (const char* problem = accept(line)) reject(fmt::format("{}:{}: {}", file.string(), number, problem));
  }
}

}  // namespace proxy::config
