// cache_peer, and the lists that say which requests use one.
#include "proxy/http/text.hpp"
#include "proxy/squid/parts.hpp"

namespace proxy::squid {
namespace {

struct Peer {
  std::string name;
  std::string fields;  // Empty if it cannot be our parent.
};

// Empty for a kind of login that we lack.
std::string login_fields(Bytes login) {
  if (login == "PASS" || login == "PASSTHRU") return "pass_login = true\n";
  if (login.find(':') == Bytes::npos || login.starts_with("*") || login.starts_with("NEGOTIATE")) return {};
  const std::string user = http::percent_decoded(http::take_until(login, ':'));
  return http::join("user = ", toml_string(user), "\npassword = ", toml_string(http::percent_decoded(login)),
                    "\n");
}

Peer read_peer(const Line& line) {
  if (line.words.size() < 5) line.reject("needs a host, a type and two ports");
  const std::string& host = line.words[1];
  Peer peer{host};
  std::string login;
  bool usable = line.word(2) == "parent";
  for (const Bytes option : std::span(line.words).subspan(5)) {
    Bytes value = option;
    const Bytes name = http::take_until(value, '=');
    if (name == "name") peer.name = value;
    if (name == "login") login = login_fields(value);
    usable &= (name != "login" || !login.empty()) && name != "originserver" && !name.starts_with("ssl") &&
              !name.starts_with("tls");
  }
  const bool needs_brackets = host.find(':') != std::string::npos && !host.starts_with('[');
  const std::string url = http::join("http://", needs_brackets ? "[" + host + "]" : host, ":", line.word(3));
  if (usable)
    peer.fields = http::join("name = ", toml_string(peer.name), "\nurl = ", toml_string(url), "\n", login);
  return peer;
}

void add_route(Draft& draft, const Formula& formula, const std::vector<std::string>& parents) {
  if (!formula.is_never())
    draft.add_table("upstream.routes", toml_conditions(formula) + "parents = " + toml_list(parents) + "\n");
}

}  // namespace

void import_parents(Conf& conf, Acls& acls, Draft& draft) {
  const std::vector<const Line*> access_lines = conf.take("cache_peer_access");
  std::vector<std::string> for_all;
  std::vector<std::pair<std::string, Formula>> for_some;
  Formula has_parent = Formula::never();
  for (const Line* line : conf.take("cache_peer")) {
    const Peer peer = read_peer(*line);
    if (peer.fields.empty()) {
      draft.leave_out(*line, "only a parent over plain HTTP, with no login or a Basic one, is carried over");
      continue;
    }
    draft.add_table("upstream.parents", peer.fields);
    std::vector<const Line*> own;
    std::ranges::copy_if(access_lines, std::back_inserter(own), [&peer](const Line* one) {
      return http::equals_ignoring_case(one->word(1), peer.name);
    });
    const Formula used = own.empty() ? Formula::always() : acls.allowed_by(own, 2).surely;
    used.is_always() ? for_all.push_back(peer.name) : void(for_some.emplace_back(peer.name, used));
    has_parent = std::move(has_parent) | used;
  }

  const Formula direct = acls.allowed_by(conf.take("always_direct"), 1).surely;
  const Formula needs_parent = acls.allowed_by(conf.take("never_direct"), 1).possibly;
  draft.deny_first("never_direct, and no parent takes it", needs_parent & ~direct & ~has_parent);
  if (for_all.empty() && for_some.empty()) return;
  add_route(draft, direct, {});
  for (const auto& [name, used] : for_some) {
    std::vector<std::string> parents = for_all;
    parents.push_back(name);
    add_route(draft, used, parents);
  }
  if (!for_some.empty()) add_route(draft, Formula::always(), for_all);
}

}  // namespace proxy::squid
