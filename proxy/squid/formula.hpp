// Logic over our conditions, and how it is written in TOML.
#pragma once

#include <vector>

#include "proxy/common.hpp"

namespace proxy::squid {

struct Formula {
  enum Kind : std::uint8_t { All, Any, Not, Test };

  static Formula always() { return {All}; }
  static Formula never() { return {Any}; }
  // One of our conditions, such as "ports".
  static Formula test(Bytes key, std::vector<std::string> values) {
    return {Test, {}, std::string(key), std::move(values)};
  }

  [[nodiscard]] bool is_always() const { return kind == All && parts.empty(); }
  [[nodiscard]] bool is_never() const { return kind == Any && parts.empty(); }
  [[nodiscard]] bool mentions(Bytes key_start) const;

  Kind kind = All;
  std::vector<Formula> parts;
  std::string key;
  std::vector<std::string> values;
};

// These simplify as they go.
Formula operator&(Formula left, Formula right);
Formula operator|(Formula left, Formula right);
Formula operator~(Formula inner);

// What we can say of something that Squid tests. The two differ where we cannot test the same.
struct Bounds {
  static Bounds exactly(const Formula& formula) { return {formula, formula}; }
  static Bounds unknown() { return {Formula::never(), Formula::always(), false}; }

  Formula surely;    // If this holds, Squid's does.
  Formula possibly;  // If Squid's holds, this does.
  bool is_exact = true;
};

Bounds operator&(Bounds left, Bounds right);
Bounds operator|(Bounds left, Bounds right);
Bounds operator~(Bounds inner);

std::string toml_string(Bytes text);
std::string toml_list(const std::vector<std::string>& values);
// The lines "key = value" of a rule or a route. Not for never().
std::string toml_conditions(const Formula& formula);

}  // namespace proxy::squid
