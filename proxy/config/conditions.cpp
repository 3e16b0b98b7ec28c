#include "proxy/config/conditions.hpp"

#include "proxy/http/text.hpp"

namespace proxy::config {
namespace {

using Names = std::set<std::string, std::less<>>;
constexpr int kNestingMax = 32;
// Each is tried in turn, for every request.
constexpr std::size_t kConditionPatternsMax = 16384;
constexpr const char* kNotNetwork = "is not an address, a range or a network such as 10.0.0.0/8";

// A condition's values, from its own key and from the files that NAME_file lists.
template <class Set, class Add>
std::optional<Set> read_set(const Members& members, const std::string& name, const char* problem, Add add,
                            Bytes separators = " \t") {
  const Value* inline_values = find(members, name);
  const Value* files = find(members, name + "_file");
  if (inline_values == nullptr && files == nullptr) return std::nullopt;
  Set set;
  for (const Value& value : inline_values != nullptr ? inline_values->list() : std::vector<Value>{}) {
    if (!add(set, value.text())) value.reject(http::join(http::excerpt(value.text()), " ", problem));
  }
  const std::string line_problem = http::join("the line ", problem);
  for (const Value& file : files != nullptr ? files->list() : std::vector<Value>{}) {
    file.read_lines([&](Bytes line) -> const char* {
      for (Bytes rest = http::trim(http::take_until(line, '#')); !rest.empty();) {
        const Bytes word = rest.substr(0, rest.find_first_of(separators));
        if (!add(set, word)) return line_problem.c_str();
        rest = http::trim(rest.substr(word.size()));
      }
      return nullptr;
    });
  }
  return set;
}

bool add_method(Names& set, Bytes text) {
  std::string method(text);
  std::ranges::transform(method, method.begin(), [](unsigned char c) { return std::toupper(c); });
  set.insert(method);
  return http::is_token(text);
}

bool add_user(Names& set, Bytes text) {
  set.emplace(text);
  return !text.empty() && text.find(':') == Bytes::npos;
}

std::optional<access::Patterns> read_patterns(const Members& members, const std::string& name) {
  const Value* value = find(members, name);
  if (value == nullptr) return std::nullopt;
  const std::vector<Value> list = value->list();
  if (list.size() > kConditionPatternsMax) value->reject("has more than 16384 patterns");
  access::Patterns patterns;
  for (const Value& pattern : list) add_pattern(pattern, patterns);
  return patterns;
}

std::vector<access::Conditions> read_nested(const Value* value, const Config& config, int depth) {
  if (value == nullptr) return {};
  if (depth == kNestingMax) value->reject("is nested more than 32 deep");
  std::vector<access::Conditions> nested;
  for (const Value& table : value->list())
    nested.push_back(read_conditions(table, table.members(with_conditions({})), config, depth + 1));
  if (nested.empty()) value->reject("needs at least one table of conditions");
  return nested;
}

}  // namespace

const Value* find(const Members& members, const std::string& name) {
  const auto found = members.find(name);
  return found == members.end() ? nullptr : &found->second;
}

const Value& require(const Value& table, const Members& members, const char* name) {
  const Value* member = find(members, name);
  if (member == nullptr) table.reject(http::join("needs the key ", name));
  return *member;
}

std::vector<Bytes> with_conditions(std::vector<Bytes> keys) {
  keys.insert(keys.end(), {"clients", "clients_file", "domains", "domains_file", "destinations",
                           "destinations_file", "ports", "methods", "users", "users_file", "domain_patterns",
                           "url_patterns", "path_patterns", "all_of", "any_of", "none_of"});
  return keys;
}

access::Conditions read_conditions(const Value& table, const Members& members, const Config& config,
                                   int depth) {
  const auto add = [](auto& set, Bytes text) { return set.add(text); };
  access::Conditions conditions;
  conditions.clients = read_set<access::NetworkSet>(members, "clients", kNotNetwork, add);
  conditions.domains = read_domains(members);
  conditions.destinations = read_set<access::NetworkSet>(members, "destinations", kNotNetwork, add);
  if (const Value* ports = find(members, "ports")) conditions.ports = read_ports(*ports);
  conditions.methods = read_set<Names>(members, "methods", "is not a method", add_method);
  // A name may hold a space, so a line is one name.
  conditions.users = read_set<Names>(members, "users", "is not a user name", add_user, {});
  if (conditions.users && !config.access.has_password_file)
    table.reject("names users, so access.password_file must be set");
  conditions.domain_patterns = read_patterns(members, "domain_patterns");
  conditions.url_patterns = read_patterns(members, "url_patterns");
  conditions.path_patterns = read_patterns(members, "path_patterns");
  conditions.all_of = read_nested(find(members, "all_of"), config, depth);
  conditions.any_of = read_nested(find(members, "any_of"), config, depth);
  conditions.none_of = read_nested(find(members, "none_of"), config, depth);
  return conditions;
}

std::optional<access::DomainSet> read_domains(const Members& members) {
  return read_set<access::DomainSet>(members, "domains",
                                     "is not a domain such as example.org or .example.org",
                                     [](access::DomainSet& set, Bytes text) { return set.add(text); });
}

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

void add_pattern(const Value& value, access::Patterns& patterns) {
  if (const std::string problem = patterns.add(value.text()); !problem.empty())
    value.reject("is not an RE2 pattern: " + http::excerpt(problem));
}

}  // namespace proxy::config
