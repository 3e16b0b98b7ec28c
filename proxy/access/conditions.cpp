#include "proxy/access/conditions.hpp"

#include "proxy/http/text.hpp"

namespace proxy::access {
namespace {

using Match = Conditions::Result;

Match negated(Match match) {
  return match == Match::Yes ? Match::No : match == Match::No ? Match::Yes : match;
}

// An address comes before a password, since it may spare the client one.
Match both(Match left, Match right) {
  for (const Match stronger : {Match::No, Match::NeedsAddress, Match::NeedsUser}) {
    if (left == stronger || right == stronger) return stronger;
  }
  return Match::Yes;
}

Match match_none(const std::vector<Conditions>& tables, const Facts& facts) {
  Match result = Match::Yes;
  for (const Conditions& table : tables) result = both(result, negated(table.match(facts)));
  return result;
}

// One spelling, so that an escape or a final dot takes no URL past a pattern.
std::string text_of(const http::Url& url, bool is_connect) {
  std::string text(is_connect ? url.endpoint : url.authority);
  if (url.dns_name != url.host) text.erase(url.host.size(), 1);
  return is_connect ? text : http::join(url.scheme(), text, http::percent_decoded(url.path));
}

bool matches_url(const Conditions& wanted, const Facts& facts) {
  const auto& names = wanted.domain_patterns;
  if (names && !names->matches(facts.host) && (facts.full_host.empty() || !names->matches(facts.full_host)))
    return false;
  if (!wanted.url_patterns && !wanted.path_patterns) return true;
  const bool is_connect = facts.method == "CONNECT";
  if (wanted.url_patterns && !wanted.url_patterns->matches(text_of(*facts.url, is_connect))) return false;
  return !wanted.path_patterns ||
         (!is_connect && wanted.path_patterns->matches(http::percent_decoded(facts.url->path)));
}

bool matches_request(const Conditions& wanted, const Facts& facts) {
  if (wanted.clients && !wanted.clients->contains(facts.client)) return false;
  // In any letter case, since some origins read methods that way.
  const auto is_method = [&facts](Bytes method) { return http::equals_ignoring_case(method, facts.method); };
  if (wanted.methods && std::ranges::none_of(*wanted.methods, is_method)) return false;
  if (wanted.ports && !contains(*wanted.ports, facts.port)) return false;
  if (wanted.domains && !wanted.domains->contains(facts.host) && !wanted.domains->contains(facts.full_host))
    return false;
  return matches_url(wanted, facts);
}

bool any_nested(const Conditions& outer, bool (Conditions::*uses)() const) {
  return std::ranges::any_of(outer.all_of, uses) || std::ranges::any_of(outer.any_of, uses) ||
         std::ranges::any_of(outer.none_of, uses);
}

}  // namespace

bool contains(const std::vector<PortRange>& ranges, std::uint16_t port) {
  return std::ranges::any_of(ranges,
                             [port](PortRange range) { return range.first <= port && port <= range.last; });
}

Match Conditions::match(const Facts& facts) const {
  if (!matches_request(*this, facts)) return Match::No;
  Match result = Match::Yes;
  if (destinations) {
    if (facts.destination ? !destinations->contains(*facts.destination) : facts.has_no_address)
      return Match::No;
    if (!facts.destination) result = Match::NeedsAddress;
  }
  if (users) {
    if (!facts.user.empty() && !users->contains(facts.user) && !users->contains("*")) return Match::No;
    if (facts.user.empty()) result = both(result, Match::NeedsUser);
  }
  for (const Conditions& table : all_of) result = both(result, table.match(facts));
  if (!any_of.empty()) result = both(result, negated(match_none(any_of, facts)));
  return both(result, match_none(none_of, facts));
}

bool Conditions::uses_names() const {
  return domains || domain_patterns || any_nested(*this, &Conditions::uses_names);
}
bool Conditions::uses_destinations() const {
  return destinations || any_nested(*this, &Conditions::uses_destinations);
}
bool Conditions::uses_users() const { return users || any_nested(*this, &Conditions::uses_users); }

}  // namespace proxy::access
