#include "proxy/squid/draft.hpp"

#include "proxy/http/text.hpp"

namespace proxy::squid {
namespace {

std::string rule_text(Bytes name, bool allow, const Formula& formula) {
  if (formula.is_never()) return {};
  return http::join("\n[[access.rules]]\nname = ", toml_string(name),
                    "\naction = ", toml_string(allow ? "allow" : "deny"), "\n", toml_conditions(formula));
}

}  // namespace

std::string rule_name(const Line& line) {
  std::string name;
  http::append_printable(name, Bytes(line.place).substr(line.place.rfind('/') + 1), true);
  return http::join(name, ": ", line.text());
}

void Draft::add_table(Bytes name, Bytes fields) { http::append(tables_, "\n[[", name, "]]\n", fields); }

void Draft::add_rule(Bytes name, bool allow, const Formula& formula) {
  tables_ += rule_text(name, allow, formula);
}

void Draft::deny_first(Bytes name, const Formula& formula) {
  first_rules_ += rule_text(name, false, formula);
}

void Draft::leave_out(const Line& line, Bytes reason) {
  http::append_printable(omissions_.emplace_back(), http::join(line.place, ": ", line.text(), ": ", reason),
                         true);
}

void Draft::leave_out_and_close(const Line& line) {
  leave_out(line,
            "Squid may refuse requests by this, so a rule denies ALL requests until you remove that rule");
  deny_first("not carried over: " + rule_name(line), Formula::always());
}

std::string Draft::toml() const {
  std::string out = "# Made by sdproxy import-squid.\n";
  if (!omissions_.empty()) out += "#\n# Not carried over:\n";
  for (const std::string& omission : omissions_) http::append(out, "#   ", omission, "\n");
  Bytes section;
  for (const auto& [name, value] : values_) {
    Bytes key = name;
    if (const Bytes own = http::take_until(key, '.'); own != std::exchange(section, own))
      http::append(out, "\n[", own, "]\n");
    http::append(out, key, " = ", value, "\n");
  }
  return out + first_rules_ + tables_;
}

}  // namespace proxy::squid
