// Gathers values from the file, the environment and the command line, and hands each to its key.
#include <fmt/format.h>

#include <list>
#include <random>
#include <sstream>

#include "proxy/config/document.hpp"
#include "proxy/config/keys.hpp"
#include "proxy/http/text.hpp"
#include "sdp/base/limits.hpp"

namespace proxy {
namespace {

using config::Key;
using config::keys;
using config::Value;

// Not the host name, which is nobody's business and which two proxies on one host would share.
const std::string& random_via_name() {
  static const std::string name = fmt::format("sdproxy-{:08x}", std::random_device{}());
  return name;
}

void write_inline(std::ostream& out, const toml::node& node) {
  const auto* array = node.as_array();
  const auto* table = node.as_table();
  if (array == nullptr && table == nullptr) {
    out << toml::toml_formatter(node, toml::format_flags::allow_unicode_strings);
    return;
  }
  const char* separator = "";
  out << (array != nullptr ? "[" : "{ ");
  if (array != nullptr) {
    for (const toml::node& element : *array) {
      write_inline(out << std::exchange(separator, ",")
                       << (element.is_table()            ? "\n  "
                           : &element == &array->front() ? ""
                                                         : " "),
                   element);
    }
  } else {
    for (const auto& [name, member] : *table) {
      out << std::exchange(separator, ", ") << name << " = ";
      name == "password" ? void(out << "\"hidden\"") : write_inline(out, member);
    }
  }
  out << (array != nullptr ? "]" : " }");
}

std::string as_toml(const Value& value) {
  std::ostringstream out;
  write_inline(out, value.node());
  return out.str();
}

class Values {
 public:
  Values() {
    for (const Key& key : keys()) {
      names_.push_back(key.name);
      if (!key.fallback.empty()) set(std::string(key.name), key.fallback, Value::kDefault);
    }
  }

  void read_file(const std::string& path) {
    try {
      documents_.push_back(config::parse_document(config::read_text_file(path), path));
    } catch (const toml::parse_error& error) {
      throw ConfigError(fmt::format("{}:{}: {}", path, error.source().begin.line, error.description()));
    }
    take(Value(documents_.back(), "", ""));
  }

  void read_environment() {
    for (const Bytes name : names_) {
      std::string variable = http::join("SDPROXY_", name);
      std::ranges::transform(variable, variable.begin(),
                             [](unsigned char c) { return c == '.' ? '_' : std::toupper(c); });
      if (const char* text = std::getenv(variable.c_str())) set(std::string(name), text, variable);
    }
  }

  // `text` is a TOML value or, as shells eat quotes, a bare string or a list of them.
  void set(const std::string& key, Bytes text, const std::string& origin) {
    try {
      documents_.push_back(config::parse_document(http::join("value = ", text), origin));
    } catch (const std::runtime_error&) {
      const bool bracketed = text.starts_with('[') && text.ends_with(']');
      toml::array words;
      for (Bytes rest = bracketed ? text.substr(1, text.size() - 2) : text; !rest.empty();) {
        words.push_back(http::trim(http::take_until(rest, ',')));
      }
      documents_.push_back(words.size() > 1 || bracketed ? toml::table{{"value", words}}
                                                         : toml::table{{"value", text}});
    }
    take(Value(*documents_.back().get("value"), key, origin));
  }

  [[nodiscard]] const Value* find(Bytes key) const {
    const auto found = values_.find(key);
    return found == values_.end() ? nullptr : &found->second;
  }
  void unset(Bytes key) { values_.erase(std::string(key)); }

 private:
  void take(const Value& value) {
    const std::string prefix = value.key().empty() ? "" : value.key() + ".";
    const auto* table = value.node().as_table();
    if (std::ranges::find(names_, value.key()) != names_.end()) {
      values_.insert_or_assign(value.key(), value);
    } else if (table != nullptr && (!table->empty() || std::ranges::any_of(names_, [&](Bytes name) {
                 return name.starts_with(prefix);
               }))) {
      for (const auto& [name, node] : *table) take(value.child(node, name.str()));
    } else {
      value.reject(config::unknown_key(value.key(), names_));
    }
  }

  std::vector<Bytes> names_;
  std::list<toml::table> documents_;
  std::map<std::string, Value, std::less<>> values_;
};

}  // namespace

std::shared_ptr<const Config> load_config(const ConfigSources& sources, const Config* running,
                                          std::vector<std::string>* ignored) {
  Values values;
  if (!sources.file.empty()) values.read_file(sources.file);
  values.read_environment();
  for (Bytes assignment : sources.overrides) {
    if (assignment.find('=') == Bytes::npos)
      throw ConfigError("--set " + http::excerpt(assignment) + ": must be KEY=VALUE");
    const std::string key(http::trim(http::take_until(assignment, '=')));
    values.set(key, http::trim(assignment), "--set");
  }

  auto config = std::make_shared<Config>();
  for (const Key& key : keys()) {
    const Value* value = values.find(key.name);
    std::string shown = value != nullptr ? as_toml(*value) : "";
    if (running != nullptr && key.applies == Key::OnRestart) {
      if (const std::string& present = running->effective.at(config->effective.size()).second;
          shown != present) {
        // Checked all the same, so that the next restart holds no surprise.
        if (Config scratch; value != nullptr) key.read(*value, scratch);
        ignored->emplace_back(key.name);
        shown = present;
        shown.empty() ? values.unset(key.name)
                      : values.set(std::string(key.name), shown, "the running config");
        value = values.find(key.name);
      }
    }
    if (value != nullptr) key.read(*value, *config);
    config->effective.emplace_back(key.name, std::move(shown));
  }
  if (!config->cluster.members.empty() && config->cluster.secrets.empty())
    values.find("cluster.members")->reject("needs cluster.secret_file, by which members know each other");
  if (const Config::Cache& cache = config->cache; cache.enabled && cache.disk_paths.empty() &&
                                                  cache.memory_bytes_max != 0 &&
                                                  cache.object_bytes_max > cache.memory_bytes_max &&
                                                  !values.find("cache.object_bytes_max")->is_default()) {
    config->flaws.push_back(
        values.find("cache.object_bytes_max")
            ->complaint("is more than cache.memory_bytes_max, so no such object can be stored"));
  }
  if (config->http.via_name.empty()) config->http.via_name = random_via_name();
  if (config->server.workers == 0)
    config->server.workers = running != nullptr ? running->server.workers : sdp::usable_cpus();
  config->sdp.links_max = static_cast<std::uint16_t>(config->server.workers);
  config->sdp.debug = config->log.level == "debug";
  return config;
}

std::string to_toml(const Config& config) {
  std::string out;
  Bytes section;
  for (const auto& [name, value] : config.effective) {
    Bytes key = name;
    // A key that is in no section must come before them all.
    if (key.find('.') == Bytes::npos) {
      out.insert(0, http::join(key, " = ", value, "\n\n"));
      continue;
    }
    if (const Bytes own = http::take_until(key, '.'); own != std::exchange(section, own)) {
      http::append(out, out.empty() ? "[" : "\n[", section, "]\n");
    }
    value.empty() ? http::append(out, "# ", key, " is unset\n") : http::append(out, key, " = ", value, "\n");
  }
  return out;
}

}  // namespace proxy
