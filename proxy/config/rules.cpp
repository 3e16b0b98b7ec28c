#include "proxy/config/rules.hpp"

#include "proxy/access/passwords.hpp"
#include "proxy/http/text.hpp"
#include "proxy/http/url.hpp"

namespace proxy::config {
namespace {

constexpr std::size_t kRulesMax = 4096;

std::vector<Value> tables(const Value& value) {
  auto list = value.list();
  if (list.size() > kRulesMax) value.reject("has more than 4096 entries; put long lists in files");
  return list;
}

bool is_known_hash(Bytes hash) {
  constexpr std::size_t kCryptBytes = 13;
  const bool whole = std::ranges::none_of(hash, [](char c) { return c <= ' '; });
  return whole && (hash.starts_with('$') || hash.starts_with("{SHA}") || hash.size() == kCryptBytes);
}

std::unique_ptr<Parent> read_parent(const Value& table) {
  constexpr std::array<Bytes, 5> kKeys{"name", "url", "user", "password", "pass_login"};
  const Members members = table.members(kKeys);
  const Value& url = require(table, members, "url");
  const std::string text = http::lowered(url.text());
  auto parent = std::make_unique<Parent>();
  parent->sdp = text.starts_with("sdp://");
  if (text.find('@') != std::string::npos) url.reject("give credentials in the keys user and password");
  http::Url parsed;
  if ((!parent->sdp && !text.starts_with("http://")) ||
      parsed.parse_authority(http::trim(Bytes(text).substr(text.find("//")), "/"))) {
    url.reject("must be http://HOST:PORT or sdp://HOST:PORT");
  }
  parent->host = parsed.dns_name;
  parent->port = parsed.port;
  parent->pool_key = http::join(parent->sdp ? "sdp://" : "http://", parsed.endpoint);
  const Value* name = find(members, "name");
  parent->name = name != nullptr ? name->text() : std::string(parsed.endpoint);
  if (members.contains("user") || members.contains("password")) {
    parent->authorization = access::encode_basic(require(table, members, "user").text() + ":" +
                                                 require(table, members, "password").text());
  }
  if (const Value* pass = find(members, "pass_login")) parent->passes_login = pass->flag();
  return parent;
}

const Parent* find_parent(const Config& config, Bytes name) {
  for (const auto& parent : config.upstream.parents) {
    if (parent->name == name) return parent.get();
  }
  return nullptr;
}

}  // namespace

void read_rules(const Value& value, Config& config) {
  constexpr std::array<Bytes, 2> kActions{"deny", "allow"};
  access::Policy& policy = config.access;
  for (const Value& table : tables(value)) {
    const Members members = table.members(with_conditions({"name", "action"}));
    const Value* name = find(members, "name");
    access::Rule rule{name != nullptr ? "the rule " + http::excerpt(name->text())
                                      : http::join("rule ", policy.rules.size() + 1, " of access.rules"),
                      require(table, members, "action").choice(kActions) == 1,
                      read_conditions(table, members, config)};
    policy.everyone_authenticates &= !rule.conditions.uses_users();
    policy.rules_use_destinations |= rule.conditions.uses_destinations();
    policy.rules_use_names |= rule.conditions.uses_names();
    policy.rules.push_back(std::move(rule));
  }
}

void read_passwords(const Value& value, Config& config) {
  config.access.has_password_file = config.access.everyone_authenticates = true;
  value.read_lines([&](Bytes line) -> const char* {
    const Bytes user = http::trim(http::take_until(line, ':'));
    const Bytes hash = http::trim(http::take_until(line, ':'));
    if (user.empty() || !is_known_hash(hash)) return "the line is not USER:HASH as htpasswd writes it";
    if (!access::is_usable_hash(hash)) {
      config.flaws.push_back(value.complaint(http::join(
          http::excerpt(user), " cannot log in: the hash is cut, or not bcrypt, MD5, SHA or crypt")));
    }
    const auto [entry, added] = config.access.password_hashes.emplace(user, hash);
    return added || entry->second == hash ? nullptr : "this user has another password on an earlier line";
  });
}

void read_parents(const Value& value, Config& config) {
  for (const Value& table : tables(value)) {
    auto parent = read_parent(table);
    if (find_parent(config, parent->name) != nullptr)
      table.reject("another parent is named " + http::excerpt(parent->name));
    config.upstream.passes_logins |= parent->passes_login;
    config.upstream.default_route.parents.push_back(parent.get());
    config.upstream.parents.push_back(std::move(parent));
  }
}

void read_cache_rules(const Value& value, Config& config) {
  constexpr std::array<Bytes, 5> kKeys{"domains", "domains_file", "url_pattern", "store", "lifetime_ms"};
  constexpr std::uint64_t kTenYearsMs = std::uint64_t{3650} * 24 * 3600 * 1000;
  for (const Value& table : tables(value)) {
    const Members members = table.members(kKeys);
    CacheRule rule{.domains = read_domains(members)};
    if (const Value* pattern = find(members, "url_pattern"))
      add_pattern(*pattern, rule.url_pattern.emplace());
    const Value* store = find(members, "store");
    const Value* lifetime = find(members, "lifetime_ms");
    if (store == nullptr && lifetime == nullptr) table.reject("needs the key store or lifetime_ms");
    rule.store = store == nullptr || store->flag();
    if (lifetime != nullptr && !rule.store) lifetime->reject("has no effect beside store = false");
    if (lifetime != nullptr) rule.lifetime_seconds = (lifetime->number(0, kTenYearsMs) + 999) / 1000;
    config.cache.rules.push_back(std::move(rule));
  }
}

void read_routes(const Value& value, Config& config) {
  for (const Value& table : tables(value)) {
    const Members members = table.members(with_conditions({"parents"}));
    Route route{read_conditions(table, members, config), {}};
    for (const Value& name : require(table, members, "parents").list()) {
      route.parents.push_back(find_parent(config, name.text()));
      if (route.parents.back() == nullptr) name.reject("no parent is named " + http::excerpt(name.text()));
    }
    config.upstream.routes.push_back(std::move(route));
  }
}

}  // namespace proxy::config
