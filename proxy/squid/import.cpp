#include "proxy/squid/import.hpp"

#include "proxy/squid/parts.hpp"

namespace proxy::squid {
namespace {

// Whether Squid may refuse, or send elsewhere, a request because of this line.
bool may_refuse(const Line& line) {
  const Bytes name = line.name();
  const Bytes first = line.word(1);
  if (name == "http_reply_access" || name == "adapted_http_access" || name == "http_access2" ||
      name == "miss_access")
    return first != "allow" || line.word(2) != "all";
  if (name == "reply_body_max_size" || name == "request_body_max_size")
    return first != "0" && first != "none";
  if (name == "icap_enable" || name == "ecap_enable" || name == "offline_mode" ||
      name == "configuration_includes_quoted_values" || name == "check_hostnames")
    return first != "off";
  // With these, the rules see other clients, other URLs or other addresses than ours would.
  if (name == "follow_x_forwarded_for" || name == "proxy_protocol_access")
    return first != "deny" || line.word(2) != "all";
  if (name == "ssl_bump") return first != "splice" && first != "none" && first != "peek";
  if (name == "hosts_file") return first != "/etc/hosts";
  static const std::set<Bytes> others{"url_rewrite_program",
                                      "redirect_program",
                                      "cache_peer_domain",
                                      "cache_host_domain",
                                      "cache_host_acl",
                                      "append_domain",
                                      "if"};
  return others.contains(name);
}

std::string_view advice_for(Bytes name) {
  if (name == "refresh_pattern") return "lifetimes follow HTTP's own rules; [[cache.rules]] can set others";
  if (name == "maximum_object_size" || name == "collapsed_forwarding" || name == "range_offset_limit" ||
      name.starts_with("quick_abort"))
    return "not needed: any object that fits is stored, and fetched once";
  if (name.starts_with("ssl") || name == "store_id_program")
    return "HTTPS is cached by [[sites]] and `sdproxy ca init`";
  return "sdproxy has no such setting";
}

}  // namespace

Draft import_conf(const std::filesystem::path& file) {
  Conf conf(read_conf(file));
  Draft draft;
  const Logins logins = import_logins(conf, draft);
  Acls acls(conf.all, logins, draft);
  conf.take("acl");
  import_settings(conf, draft);
  import_access(conf, acls, logins, draft);
  import_parents(conf, acls, draft);
  import_cache_rules(conf, acls, draft);
  for (const Line& line : conf.all) {
    if (conf.taken.contains(line.name())) continue;
    may_refuse(line) ? draft.leave_out_and_close(line) : draft.leave_out(line, advice_for(line.name()));
  }
  return draft;
}

}  // namespace proxy::squid
