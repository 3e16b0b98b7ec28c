// The parts of an import. Each takes the directives that it knows out of the conf.
#pragma once

#include <set>

#include "proxy/squid/acls.hpp"

namespace proxy::squid {

class Conf {
 public:
  explicit Conf(std::vector<Line> lines) : all(std::move(lines)) {}

  std::vector<const Line*> take(Bytes name) {
    taken.emplace(name);
    std::vector<const Line*> found;
    for (const Line& line : all) {
      if (line.name() == name) found.push_back(&line);
    }
    return found;
  }

  std::vector<Line> all;
  std::set<std::string, std::less<>> taken;
};

Logins import_logins(Conf& conf, Draft& draft);
void import_access(Conf& conf, Acls& acls, const Logins& logins, Draft& draft);
void import_parents(Conf& conf, Acls& acls, Draft& draft);
void import_cache_rules(Conf& conf, Acls& acls, Draft& draft);
void import_settings(Conf& conf, Draft& draft);

}  // namespace proxy::squid
