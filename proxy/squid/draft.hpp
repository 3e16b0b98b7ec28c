// Our config as it is being put together, and the list of what could not go into it.
#pragma once

#include <map>
#include <utility>

#include "proxy/squid/formula.hpp"
#include "proxy/squid/lines.hpp"

namespace proxy::squid {

class Draft {
 public:
  // `key` is "section.name", and `value` is TOML.
  void set(const std::string& key, std::string value) { values_[key] = std::move(value); }
  // One of [[name]]; `fields` are its lines.
  void add_table(Bytes name, Bytes fields);
  void add_rule(Bytes name, bool allow, const Formula& formula);
  // Before all other rules.
  void deny_first(Bytes name, const Formula& formula);

  void leave_out(const Line& line, Bytes reason);
  // For a line by which Squid may refuse requests that our rules would let through.
  void leave_out_and_close(const Line& line);

  [[nodiscard]] std::string toml() const;
  // "PLACE: LINE: REASON".
  [[nodiscard]] const std::vector<std::string>& omissions() const { return omissions_; }

 private:
  std::map<std::string, std::string> values_;
  std::string first_rules_;
  std::string tables_;
  std::vector<std::string> omissions_;
};

// Such as "squid.conf:12: http_access deny all", which is what a denial then shows.
std::string rule_name(const Line& line);

}  // namespace proxy::squid
