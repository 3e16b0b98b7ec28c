#include "proxy/squid/formula.hpp"

#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <set>
#include <span>
#include <sstream>

#include "proxy/http/text.hpp"

namespace proxy::squid {
namespace {

void add_part(Formula& whole, Formula part) {
  if (part.kind == whole.kind) {
    for (Formula& inner : part.parts) add_part(whole, std::move(inner));
    return;
  }
  const bool may_merge = whole.kind == Formula::Any && part.kind == Formula::Test;
  const auto same = may_merge ? std::ranges::find(whole.parts, part.key, &Formula::key) : whole.parts.end();
  if (same == whole.parts.end()) return whole.parts.push_back(std::move(part));
  std::ranges::move(part.values, std::back_inserter(same->values));
}

Formula combine(Formula::Kind kind, Formula left, Formula right) {
  const auto settles = [kind](const Formula& side) {
    return kind == Formula::All ? side.is_never() : side.is_always();
  };
  if (settles(left)) return left;
  if (settles(right)) return right;
  Formula whole{kind};
  add_part(whole, std::move(left));
  add_part(whole, std::move(right));
  if (whole.parts.size() == 1) return std::move(whole.parts.front());
  return whole;
}

std::vector<std::string> fields_of(const Formula& formula);

std::string tables_of(const std::vector<Formula>& formulas) {
  std::vector<std::string> tables;
  tables.reserve(formulas.size());
  for (const Formula& one : formulas)
    tables.push_back(fmt::format("{{ {} }}", fmt::join(fields_of(one), ", ")));
  return fmt::format("[{}]", fmt::join(tables, ", "));
}

std::vector<std::string> fields_of(const Formula& formula) {
  std::vector<std::string> fields;
  std::vector<Formula> none_of;
  std::vector<Formula> all_of;
  std::set<Bytes> used;  // A table has each key once, and joins NAME and NAME_file by "or".
  for (const Formula& part :
       formula.kind == Formula::All ? std::span(formula.parts) : std::span(&formula, 1)) {
    const Bytes key = part.kind == Formula::Any ? "any_of" : Bytes(part.key);
    if (part.kind == Formula::Not) {
      const Formula& inner = part.parts.front();
      std::ranges::copy(inner.kind == Formula::Any ? inner.parts : part.parts, std::back_inserter(none_of));
    } else if (used.insert(key.substr(0, key.rfind("_file"))).second) {
      fields.push_back(
          http::join(key, " = ", part.kind == Formula::Any ? tables_of(part.parts) : toml_list(part.values)));
    } else {
      all_of.push_back(part);
    }
  }
  if (!all_of.empty()) fields.push_back("all_of = " + tables_of(all_of));
  if (!none_of.empty()) fields.push_back("none_of = " + tables_of(none_of));
  return fields;
}

}  // namespace

bool Formula::mentions(Bytes key_start) const {
  return key.starts_with(key_start) ||
         std::ranges::any_of(parts, [key_start](const Formula& part) { return part.mentions(key_start); });
}

Formula operator&(Formula left, Formula right) {
  return combine(Formula::All, std::move(left), std::move(right));
}
Formula operator|(Formula left, Formula right) {
  return combine(Formula::Any, std::move(left), std::move(right));
}

Formula operator~(Formula inner) {
  if (inner.is_always()) return Formula::never();
  if (inner.is_never()) return Formula::always();
  if (inner.kind == Formula::Not) return std::move(inner.parts.front());
  // "Not (not a, and not b)" reads better as "a or b".
  if (inner.kind == Formula::All &&
      std::ranges::all_of(inner.parts, [](const Formula& part) { return part.kind == Formula::Not; })) {
    Formula any = Formula::never();
    for (Formula& part : inner.parts) any = std::move(any) | ~std::move(part);
    return any;
  }
  return {Formula::Not, {std::move(inner)}};
}

Bounds operator&(Bounds left, Bounds right) {
  return {std::move(left.surely) & std::move(right.surely),
          std::move(left.possibly) & std::move(right.possibly), left.is_exact && right.is_exact};
}

Bounds operator|(Bounds left, Bounds right) {
  return {std::move(left.surely) | std::move(right.surely),
          std::move(left.possibly) | std::move(right.possibly), left.is_exact && right.is_exact};
}

Bounds operator~(Bounds inner) {
  return {~std::move(inner.possibly), ~std::move(inner.surely), inner.is_exact};
}

std::string toml_list(const std::vector<std::string>& values) {
  std::vector<std::string> quoted;
  std::ranges::transform(values, std::back_inserter(quoted), toml_string);
  return fmt::format("[{}]", fmt::join(quoted, ", "));
}

std::string toml_conditions(const Formula& formula) {
  std::string text;
  for (const std::string& field : fields_of(formula)) http::append(text, field, "\n");
  return text;
}

std::string toml_string(Bytes text) {
  // Patterns read better without their backslashes doubled.
  const auto style =
      text.find('\\') != Bytes::npos ? toml::format_flags::allow_literal_strings : toml::format_flags::none;
  std::ostringstream out;
  out << toml::toml_formatter(toml::value<std::string>(text),
                              style | toml::format_flags::allow_unicode_strings);
  return out.str();
}

}  // namespace proxy::squid
