#include "proxy/squid/acls.hpp"

#include "proxy/http/text.hpp"

namespace proxy::squid {
namespace {

constexpr int kAclDepthMax = 8;
// Each use copies the ACL, so groups of groups could otherwise grow without bound.
constexpr std::size_t kAclTestsMax = 65536;

constexpr std::array<Bytes, 6> kBuiltIn{
    "acl all src all",
    "acl localhost src 127.0.0.1 ::1",
    "acl to_localhost dst 127.0.0.0/8 0.0.0.0 ::1 ::",
    "acl to_linklocal dst 169.254.0.0/16 fe80::/10",
    "acl manager url_regex ^https?://[^/]+/squid-internal-mgr/",
    "acl CONNECT method CONNECT",
};

bool is_group(const Line& acl) { return acl.word(2) == "any-of" || acl.word(2) == "all-of"; }

std::size_t size_of(const Formula& formula) {
  std::size_t size = 1;
  for (const Formula& part : formula.parts) size += size_of(part);
  return size;
}

}  // namespace

bool is_allow(const Line& line, std::size_t action_at) {
  if (line.word(action_at) != "allow" && line.word(action_at) != "deny")
    line.reject("needs allow or deny, in lower case");
  if (line.words.size() == action_at + 1) line.reject("names no acl");
  return line.word(action_at) == "allow";
}

Acls::Acls(const std::vector<Line>& conf, const Logins& logins, Draft& draft)
    : logins_(logins), draft_(draft) {
  for (const Bytes text : kBuiltIn) built_in_.push_back({"built into Squid", {}, split_words(text)});
  for (const std::vector<Line>* lines : {&std::as_const(built_in_), &conf}) {
    for (const Line& line : *lines) {
      if (line.name() != "acl") continue;
      if (line.words.size() < 3) line.reject("needs a name and a type");
      acls_[http::lowered(line.word(1))].lines.push_back(&line);
    }
  }
}

Acls::Acl& Acls::find(const Line& user, Bytes term, int depth) {
  if (depth > kAclDepthMax) user.reject("groups of ACLs are nested more than 8 deep");
  const auto found = acls_.find(http::lowered(term.substr(term.starts_with('!') ? 1 : 0)));
  if (found == acls_.end()) user.reject("there is no acl " + http::excerpt(term));
  return found->second;
}

Bounds Acls::bounds(const Line& user, Bytes term, int depth) {
  Acl& acl = find(user, term, depth);
  if (!acl.bounds) {
    Bounds any = Bounds::exactly(Formula::never());
    for (const Line* line : acl.lines) any = std::move(any) | bounds_of(*line, depth);
    acl.bounds = std::move(any);
  }
  return term.starts_with('!') ? ~*acl.bounds : *acl.bounds;
}

Bounds Acls::bounds_of(const Line& line, int depth) {
  if (!is_group(line)) return bounds_of_acl(line, logins_, draft_);
  const bool needs_all = line.word(2) == "all-of";
  Bounds group = Bounds::exactly(needs_all ? Formula::always() : Formula::never());
  for (const std::string& term : std::span(line.words).subspan(3)) {
    Bounds member = bounds(line, term, depth + 1);
    group = needs_all ? std::move(group) & std::move(member) : std::move(group) | std::move(member);
    if (size_of(group.surely) + size_of(group.possibly) > 2 * kAclTestsMax)
      line.reject("stands for more than 65536 tests");
  }
  return group;
}

bool Acls::asks_for_login(const Line& user, Bytes term, int depth) {
  Acl& acl = find(user, term, depth);
  if (acl.asks_for_login) return *acl.asks_for_login;
  bool asks = false;
  for (const Line* line : acl.lines) {
    const Bytes type = line->word(2);
    // An external helper is often given the user's name.
    asks |= type.starts_with("proxy_auth") || type == "max_user_ip" || type == "external";
    for (std::size_t index = 3; is_group(*line) && index < line->words.size(); ++index)
      asks |= asks_for_login(*line, line->words[index], depth + 1);
  }
  return acl.asks_for_login.emplace(asks);
}

std::optional<std::uint64_t> Acls::connection_limit(Bytes name) const {
  const auto found = acls_.find(http::lowered(name));
  if (found == acls_.end() || found->second.lines.size() != 1) return std::nullopt;
  const Line& line = *found->second.lines.front();
  return line.word(2) == "maxconn" ? sdp::parse_decimal(line.word(3), 1 << 24) : std::nullopt;
}

bool Acls::names_method(Bytes method) const {
  for (const auto& entry : acls_) {
    for (const Line* line : entry.second.lines) {
      if (line->word(2) == "method" && std::count(line->words.begin() + 3, line->words.end(), method) > 0)
        return true;
    }
  }
  return false;
}

Bounds Acls::allowed_by(std::span<const Line* const> list, std::size_t action_at) {
  // When no line matches, Squid does the opposite of the last.
  Bounds rest = Bounds::exactly(list.empty() || is_allow(*list.back(), action_at) ? Formula::never()
                                                                                  : Formula::always());
  for (auto at = list.rbegin(); at != list.rend(); ++at) {
    const Line& line = **at;
    const bool allows = is_allow(line, action_at);
    Bounds match = Bounds::exactly(Formula::always());
    for (const std::string& term : std::span(line.words).subspan(action_at + 1))
      match = std::move(match) & (asks_for_login(line, term) ? Bounds::unknown() : bounds(line, term));
    if (!match.is_exact)
      draft_.leave_out(line, "one of its ACLs cannot be tested here, so it is taken in the stricter sense");
    rest = allows ? std::move(match) | std::move(rest) : ~std::move(match) & std::move(rest);
  }
  return rest;
}

}  // namespace proxy::squid
