// http_access and auth_param.
#include "proxy/http/text.hpp"
#include "proxy/squid/parts.hpp"

namespace proxy::squid {
namespace {

bool is_not_ports(const Formula& formula) {
  return formula.kind == Formula::Not && formula.parts.front().key == "ports";
}

class AccessImport {
 public:
  AccessImport(Acls& acls, const Logins& logins, Draft& draft)
      : acls_(acls), logins_(logins), draft_(draft) {}

  void run(const std::vector<const Line*>& lines) {
    draft_.set("access.clients", toml_list({"0.0.0.0/0", "::/0"}));
    draft_.set("access.connect_ports", toml_list({"1-65535"}));
    if (!acls_.names_method("PURGE")) draft_.deny_first("Squid takes PURGE only if an acl names it", purge());
    for (const Line* line : lines) {
      if (default_) {
        draft_.leave_out(*line, "never reached, since an earlier line matches every request");
      } else {
        take(*line);
      }
    }
    // When no line matches, Squid does the opposite of the last.
    const bool allows = default_.value_or(!lines.empty() && !is_allow(*lines.back(), 1));
    draft_.set("access.default", toml_string(allows ? "allow" : "deny"));
  }

 private:
  static Formula purge() { return Formula::test("methods", {"PURGE"}); }

  void take(const Line& line) {
    const bool allows = is_allow(line, 1);
    if (const auto limit = acls_.connection_limit(line.word(2));
        limit > 0 && !allows && line.words.size() == 3) {
      connection_limit_ = std::min(connection_limit_, limit.value_or(0));
      return draft_.set("server.connections_per_client_max", std::to_string(connection_limit_));
    }
    Bounds match = Bounds::exactly(Formula::always());
    bool has_asked = false;
    for (std::size_t index = 2; index < line.words.size(); ++index) {
      const Bounds term = acls_.bounds(line, line.words[index]);
      if (acls_.asks_for_login(line, line.words[index]) && !std::exchange(has_asked, true)) {
        const bool is_last_and_plain =
            index + 1 == line.words.size() && match.is_exact && term.is_exact && term.surely.key == "users";
        ask_for_login(line, match.possibly, is_last_and_plain);
      }
      match = std::move(match) & term;
    }
    if (!match.is_exact)
      draft_.leave_out(line, allows ? "it allows only where all its ACLs can be tested"
                                    : "it denies wherever one of its ACLs cannot be tested");
    const Formula& formula = allows ? match.surely : match.possibly;
    if (formula.is_always()) {
      default_ = allows;
    } else if (allows || !take_as_ports(formula)) {
      add(rule_name(line), allows, formula);
    }
    has_allowed_ |= allows;
  }

  // Squid asks as soon as it comes to such an ACL, whatever follows it. A rule of ours asks only if all else
  // holds.
  void ask_for_login(const Line& line, const Formula& reached, bool rule_asks_itself) {
    if (logins_.password_file.empty()) {
      draft_.leave_out(line,
                       "its logins are not from an htpasswd file, so requests that come to it are denied");
      return add(rule_name(line), false, reached);
    }
    const Formula asks = reached & Formula::test("users", {});
    if (!rule_asks_itself) add("asks for a password, for " + rule_name(line), false, asks);
    if (acls_.names_method("PURGE"))
      add("asks PURGE for a password, for " + rule_name(line), false, purge() & asks);
  }

  // The two usual first lines have keys of their own, which apply before any rule.
  bool take_as_ports(const Formula& denied) {
    const bool is_connect =
        denied.kind == Formula::All && denied.parts.size() == 2 && denied.parts[0].key == "methods" &&
        std::ranges::all_of(denied.parts[0].values, [](Bytes method) { return method == "CONNECT"; });
    const Formula& ports = is_connect ? denied.parts[1] : denied;
    const std::string key = is_connect ? "access.connect_ports" : "access.safe_ports";
    if (has_allowed_ || !is_not_ports(ports) || !port_keys_.insert(key).second) return false;
    draft_.set(key, toml_list(ports.parts.front().values));
    return true;
  }

  void add(const std::string& name, bool allows, const Formula& formula) {
    draft_.add_rule(name, allows, formula);
    if (formula.mentions("domain") || formula.mentions("destinations"))
      draft_.set("access.squid_dns_rules", "true");
    if (!formula.mentions("users")) return;
    draft_.set("access.password_file", toml_string(logins_.password_file));
    draft_.set("access.lower_case_user_names", logins_.lower_case ? "true" : "false");
  }

  Acls& acls_;
  const Logins& logins_;
  Draft& draft_;
  std::optional<bool> default_;
  std::set<std::string> port_keys_;
  std::uint64_t connection_limit_ = UINT64_MAX;
  bool has_allowed_ = false;
};

}  // namespace

Logins import_logins(Conf& conf, Draft& draft) {
  Logins logins;
  for (const Line* line : conf.take("auth_param")) {
    const bool is_basic = line->word(1) == "basic";
    if (is_basic && line->word(2) == "program" && line->word(3).ends_with("ncsa_auth") &&
        line->words.size() == 5) {
      logins.password_file = std::filesystem::absolute(line->folder / line->word(4));
    } else if (is_basic && line->word(2) == "casesensitive") {
      logins.lower_case = line->word(3) != "on";
    } else {
      draft.leave_out(*line, line->word(2) == "program"
                                 ? "sdproxy has only Basic logins from an htpasswd file"
                                 : "sdproxy has no such setting");
    }
  }
  return logins;
}

void import_access(Conf& conf, Acls& acls, const Logins& logins, Draft& draft) {
  AccessImport(acls, logins, draft).run(conf.take("http_access"));
}

}  // namespace proxy::squid
