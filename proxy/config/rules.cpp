#include "proxy/config/rules.hpp"

#include "proxy/access/passwords.hpp"
#include "proxy/http/text.hpp"
#include "proxy/http/url.hpp"

namespace proxy::config {
namespace {

using Members = std::map<std::string, Value>;
using Names = std::set<std::string, std::less<>>;
constexpr std::size_t kRulesMax = 4096;
constexpr const char* kNotNetwork = "is not an address or a network such as 10.0.0.0/8";

std::vector<Bytes> with_conditions(std::vector<Bytes> keys) {
  keys.insert(keys.end(), {"clients", "clients_file", "domains", "domains_file", "destinations",
                           "destinations_file", "ports", "methods", "users", "users_file"});
  return keys;
}

const Value* find(const Members& members, const std::string& name) {
  const auto found = members.find(name);
  return found == members.end() ? nullptr : &found->second;
}

const Value& require(const Value& table, const Members& members, const std::string& name) {
  const Value* member = find(members, name);
  if (member == nullptr) table.reject("needs the key " + name);
  return *member;
}

// A condition's values, from its own key and from the files that NAME_file lists.
template <class Set, class Add>
std::optional<Set> read_set(const Members& members, const std::string& name, const char* problem, Add add) {
  const Value* inline_values = find(members, name);
  const Value* files = find(members, name + "_file");
  if (inline_values == nullptr && files == nullptr) return std::nullopt;
  Set set;
  for (const Value& value : inline_values != nullptr ? inline_values->list() : std::vector<Value>{}) {
    if (!add(set, value.text())) value.reject(http::join(http::excerpt(value.text()), " ", problem));
  }
  const std::string line_problem = http::join("the line ", problem);
  for (const Value& file : files != nullptr ? files->list() : std::vector<Value>{}) {
    file.read_lines([&](Bytes line) {
      return add(set, http::trim(http::take_until(line, '#'))) ? nullptr : line_problem.c_str();
    });
  }
  return set;
}

std::optional<access::DomainSet> read_domains(const Members& members) {
  return read_set<access::DomainSet>(members, "domains",
                                     "is not a domain such as example.org or .example.org",
                                     [](access::DomainSet& set, Bytes text) { return set.add(text); });
}

access::Conditions read_conditions(const Value& table, const Members& members, const Config& config) {
  const auto add = [](auto& set, Bytes text) { return set.add(text); };
  access::Conditions conditions{
      .clients = read_set<access::NetworkSet>(members, "clients", kNotNetwork, add),
      .domains = read_domains(members),
      .destinations = read_set<access::NetworkSet>(members, "destinations", kNotNetwork, add),
      .methods = read_set<Names>(members, "methods", "is not a method",
                                 [](Names& set, Bytes text) {
                                   std::string method(text);
                                   std::ranges::transform(method, method.begin(),
                                                          [](unsigned char c) { return std::toupper(c); });
                                   set.insert(method);
                                   return http::is_token(text);
                                 }),
      .users = read_set<Names>(members, "users", "is not a user name", [](Names& set, Bytes text) {
        set.emplace(text);
        return !text.empty() && text.find(':') == Bytes::npos;
      })};
  if (const Value* ports = find(members, "ports")) conditions.ports = read_ports(*ports);
  if (conditions.users && !config.access.has_password_file)
    table.reject("names users, so access.password_file must be set");
  return conditions;
}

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
  constexpr std::array<Bytes, 4> kKeys{"name", "url", "user", "password"};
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
  return parent;
}

const Parent* find_parent(const Config& config, Bytes name) {
  for (const auto& parent : config.upstream.parents) {
    if (parent->name == name) return parent.get();
  }
  return nullptr;
}

}  // namespace

access::NetworkSet read_networks(const Value& value) {
  access::NetworkSet set;
  for (const Value& element : value.list()) {
    if (!set.add(element.text())) element.reject(http::join(http::excerpt(element.text()), " ", kNotNetwork));
  }
  return set;
}

std::vector<access::PortRange> read_ports(const Value& value) {
  std::vector<access::PortRange> ranges;
  for (const Value& element : value.list()) {
    const std::string text = element.text();
    const auto dash = text.find('-');
    const auto first = sdp::parse_decimal(http::trim(Bytes(text).substr(0, dash)), UINT16_MAX);
    const auto last = sdp::parse_decimal(http::trim(Bytes(text).substr(dash + 1)), UINT16_MAX);
    if (!first || !last || *first == 0 || *first > *last)
      element.reject("must be a port from 1 to 65535, or a range such as \"8000-8999\"");
    ranges.push_back({static_cast<std::uint16_t>(*first), static_cast<std::uint16_t>(*last)});
  }
  return ranges;
}

void add_pattern(const Value& value, sites::Patterns& patterns) {
  if (const std::string problem = patterns.add(value.text()); !problem.empty())
    value.reject("is not an RE2 pattern: " + http::excerpt(problem));
}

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
    policy.everyone_authenticates &= !rule.conditions.users;
    policy.rules_use_destinations |= rule.conditions.destinations.has_value();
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
