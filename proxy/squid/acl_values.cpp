#include "proxy/squid/acl_values.hpp"

#include <set>

#include "proxy/access/domain_set.hpp"
#include "proxy/access/network_set.hpp"
#include "proxy/http/text.hpp"
#include "proxy/squid/regex.hpp"

namespace proxy::squid {
namespace {

Bounds one_test(Bytes key, Bytes value) { return Bounds::exactly(Formula::test(key, {std::string(value)})); }

Bounds network(Bytes key, Bytes value) {
  static const std::set<Bytes> everything{
      "all", "0/0", "::/0", "0.0.0.0/0", "0.0.0.0/0.0.0.0", "0.0.0.0-255.255.255.255", "0.0.0.0-0.0.0.0/0"};
  const Bounds ipv4 = one_test(key, "0.0.0.0/0");
  if (everything.contains(value))
    return key == "clients" ? Bounds::exactly(Formula::always()) : one_test(key, "::/0");
  if (value == "ipv4") return one_test(key, "0.0.0.0/0");
  if (value == "ipv6") return {Formula::test(key, {"2000::/3"}), ~ipv4.surely, false};
  const bool has_empty_mask = value.ends_with("/0") || value.ends_with("/0.0.0.0");
  return !has_empty_mask && access::NetworkSet().add(value) ? one_test(key, value) : Bounds::unknown();
}

Bounds domain(Bytes value) {
  // We read these two as wildcard and root, but to Squid they are no host's name.
  if (value.starts_with('*') || value.ends_with('.')) {
    return {Formula::never(),
            access::DomainSet().add(value) ? one_test("domains", value).surely : Formula::never(), false};
  }
  return access::DomainSet().add(value) ? one_test("domains", value) : Bounds::unknown();
}

Bounds port(Bytes value) {
  const auto dash = value.find('-');
  const auto first = sdp::parse_decimal(value.substr(0, dash), UINT16_MAX);
  const auto last = sdp::parse_decimal(value.substr(dash + 1), UINT16_MAX);
  if (!first || !last || *first > *last) return Bounds::unknown();
  if (*last == 0) return Bounds::exactly(Formula::never());
  return one_test("ports", *first == 0 ? http::join("1-", *last) : std::string(value));
}

Bounds protocol(Bytes value) {
  const std::string scheme = http::lowered(value);
  if (scheme == "http" || scheme == "https") return one_test("url_patterns", "^" + scheme + "://");
  // We serve none of these at all.
  static const std::set<Bytes> others{"ftp", "gopher", "wais", "whois", "urn", "cache_object", "icy"};
  return others.contains(scheme) ? Bounds::exactly(Formula::never()) : Bounds::unknown();
}

class AclReader {
 public:
  AclReader(const Line& acl, const Logins& logins, Draft& draft)
      : acl_(acl), type_(acl.word(2)), logins_(logins), draft_(draft) {}

  Bounds read() {
    Bounds all = Bounds::exactly(Formula::never());
    for (std::size_t index = 3; index < acl_.words.size(); ++index) {
      const Bytes word = acl_.words[index];
      all =
          std::move(all) | (word.starts_with('"') || word.starts_with('\'') ? of_file(word) : of_value(word));
    }
    if (!left_out_.empty())
      draft_.leave_out(acl_, "sdproxy cannot test " + http::excerpt(left_out_) + " as Squid does");
    if (!skips_dns_) return all;
    // With -n Squid asks DNS nothing, and our rules always do.
    const Formula is_address = Formula::test("domain_patterns", {"^[0-9.]+$|:"});
    all.surely = std::move(all.surely) & (type_ == "dst" ? is_address : ~is_address);
    return all;
  }

 private:
  // The file is named where our lists read it as Squid does, so that it can still be edited.
  Bounds of_file(Bytes quoted) {
    const auto file = std::filesystem::absolute(acl_.folder / http::trim(quoted, "\"'")).lexically_normal();
    Bounds all = Bounds::exactly(Formula::never());
    std::vector<std::string> words;
    for (const std::string& line : read_list(acl_, file)) {
      const std::vector<std::string> on_line = is_pattern() ? std::vector{line} : split_words(line);
      Bounds values = Bounds::exactly(Formula::never());
      for (const std::string& word : on_line) values = std::move(values) | of_value(word);
      if (on_line.size() > 1) {
        // Squid 5 takes the whole line for one value, which then matches nothing.
        values = {Formula::never(), std::move(values.possibly), false};
        if (left_out_.empty()) left_out_ = line;
      }
      words.insert(words.end(), on_line.begin(), on_line.end());
      all = std::move(all) | std::move(values);
    }
    const Bytes key = all.surely.key;
    const bool has_file_key = key == "clients" || key == "destinations" || key == "domains";
    return has_file_key && all.is_exact && all.surely.values == words
               ? one_test(http::join(key, "_file"), file.string())
               : all;
  }

  Bounds of_value(Bytes value) {
    if (value == "-i" || value == "+i" || value == "-n" || value == "--") {
      ignores_case_ = value == "-i" || (ignores_case_ && value != "+i");
      skips_dns_ |= value == "-n";
      return Bounds::exactly(Formula::never());
    }
    Bounds bounds = translate(value);
    if (!bounds.is_exact && left_out_.empty()) left_out_ = value;
    return bounds;
  }

  [[nodiscard]] bool is_pattern() const { return type_.ends_with("_regex"); }

  [[nodiscard]] Bounds translate(Bytes value) const {
    if (type_ == "src") return network("clients", value);
    if (type_ == "dst") return network("destinations", value);
    if (type_ == "dstdomain") return domain(value);
    if (type_ == "port") return port(value);
    if (type_ == "proto") return protocol(value);
    if (type_ == "method") return http::is_token(value) ? one_test("methods", value) : Bounds::unknown();
    if (type_ == "proxy_auth") return user(value);
    const Bytes key = type_ == "dstdom_regex" ? "domain_patterns"
                      : type_ == "url_regex"  ? "url_patterns"
                                              : "path_patterns";
    const auto pattern = to_re2(value, ignores_case_);
    return pattern ? one_test(key, *pattern) : Bounds::unknown();
  }

  [[nodiscard]] Bounds user(Bytes name) const {
    if (logins_.password_file.empty() || name.find_first_of("*:%") != Bytes::npos) return Bounds::unknown();
    if (name == "REQUIRED") return one_test("users", "*");
    if (!ignores_case_) return one_test("users", name);
    return logins_.lower_case ? one_test("users", http::lowered(name))
                              : Bounds{one_test("users", name).surely, Formula::always(), false};
  }

  const Line& acl_;
  Bytes type_;
  const Logins& logins_;
  Draft& draft_;
  std::string left_out_;
  bool ignores_case_ = false;
  bool skips_dns_ = false;
};

}  // namespace

Bounds bounds_of_acl(const Line& acl, const Logins& logins, Draft& draft) {
  static const std::set<Bytes> types{"src",           "dst",  "dstdomain", "dstdom_regex", "url_regex",
                                     "urlpath_regex", "port", "proto",     "method",       "proxy_auth"};
  if (acl.word(2) != http::lowered(acl.word(2))) acl.reject("Squid knows acl types only in lower case");
  if (types.contains(acl.word(2))) return AclReader(acl, logins, draft).read();
  if (acl.word(2) != "maxconn") draft.leave_out(acl, "sdproxy has no such condition");
  return Bounds::unknown();
}

}  // namespace proxy::squid
