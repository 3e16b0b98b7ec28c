// The directives that set one value, and `cache`.
#include <re2/re2.h>

#include <boost/algorithm/string/replace.hpp>
#include <ranges>

#include "proxy/config/listen.hpp"
#include "proxy/http/text.hpp"
#include "proxy/squid/parts.hpp"

namespace proxy::squid {
namespace {

using Toml = std::optional<std::string>;  // Unset if we have no such value.

// Squid takes any word that starts with a unit, such as "minutes".
std::optional<std::uint64_t> amount(const Line& line,
                                    std::initializer_list<std::pair<Bytes, std::uint64_t>> units) {
  const auto count = sdp::parse_decimal(line.word(1), UINT32_MAX);
  for (const auto& [unit, size] : units) {
    if (count && http::lowered(line.word(2)).starts_with(unit)) return *count * size;
  }
  return std::nullopt;
}

template <std::uint64_t least, std::uint64_t most>
Toml within(std::optional<std::uint64_t> value) {
  return value && *value >= least && *value <= most ? Toml(std::to_string(*value)) : std::nullopt;
}

std::optional<std::uint64_t> bytes_in(const Line& line) {
  return amount(line, {{"byte", 1}, {"kb", 1 << 10}, {"mb", 1 << 20}, {"gb", 1 << 30}});
}

Toml size_setting(const Line& line) { return within<0, std::uint64_t{1} << 46>(bytes_in(line)); }
Toml head_size_setting(const Line& line) { return within<1024, 1 << 20>(bytes_in(line)); }
Toml count_setting(const Line& line) { return within<1, 1024>(sdp::parse_decimal(line.word(1), UINT32_MAX)); }

Toml time_setting(const Line& line) {
  constexpr std::uint64_t kDayMs = 86'400'000;
  return within<1, 30 * kDayMs>(amount(
      line,
      {{"millisecond", 1}, {"second", 1000}, {"minute", 60'000}, {"hour", 3'600'000}, {"day", kDayMs}}));
}

Toml name_setting(const Line& line) {
  return http::is_host_name(line.word(1)) && !http::is_digit(line.word(1).front())
             ? Toml(toml_string(line.word(1)))
             : std::nullopt;
}

Toml forwarded_for_setting(const Line& line) {
  const Bytes mode = line.word(1);
  return toml_string(mode == "on" ? "append" : mode == "transparent" ? "pass" : "delete");
}

Toml query_strings_setting(const Line& line) { return line.word(1) == "off" ? "true" : "false"; }

// Squid's workers each have their own file, and ours share one.
std::string for_one_process(Bytes path) {
  static const re2::RE2 of_worker(R"([-_./]?\$\{process_(number|name)\})");
  std::string shared = boost::replace_all_copy(std::string(path), "${service_name}", "squid");
  re2::RE2::GlobalReplace(&shared, of_worker, "");
  return shared;
}

Toml access_log_setting(const Line& line) {
  const Bytes path = line.word(1).substr(line.word(1).find(':') + 1);
  if (path == "none") return line.words.size() == 2 ? Toml(toml_string("off")) : std::nullopt;
  const bool is_native =
      line.words.size() == 2 || (line.words.size() == 3 && line.word(2).ends_with("squid"));
  return is_native && path.starts_with('/') && !path.starts_with("//")
             ? Toml(toml_string(for_one_process(path)))
             : std::nullopt;
}

struct Setting {
  Bytes directive;
  const char* key;
  Toml (*read)(const Line&);
};

constexpr std::array kSettings{
    Setting{"workers", "server.workers", count_setting},
    Setting{"shutdown_lifetime", "server.drain_timeout_ms", time_setting},
    Setting{"client_ip_max_connections", "server.connections_per_client_max", count_setting},
    Setting{"request_header_max_size", "http.header_bytes_max", head_size_setting},
    Setting{"request_timeout", "http.request_head_timeout_ms", time_setting},
    Setting{"client_idle_pconn_timeout", "http.idle_timeout_ms", time_setting},
    Setting{"persistent_request_timeout", "http.idle_timeout_ms", time_setting},
    Setting{"forwarded_for", "http.forwarded_for", forwarded_for_setting},
    Setting{"visible_hostname", "http.via_name", name_setting},
    Setting{"connect_timeout", "upstream.connect_timeout_ms", time_setting},
    Setting{"read_timeout", "upstream.response_timeout_ms", time_setting},
    Setting{"server_idle_pconn_timeout", "upstream.idle_timeout_ms", time_setting},
    Setting{"pconn_timeout", "upstream.idle_timeout_ms", time_setting},
    Setting{"cache_mem", "cache.memory_bytes_max", size_setting},
    Setting{"cache_access_log", "log.access", access_log_setting},
    Setting{"access_log", "log.access", access_log_setting},
    Setting{"strip_query_terms", "log.query_strings", query_strings_setting},
};

void import_ports(Conf& conf, Draft& draft) {
  std::vector<std::string> addresses;
  for (const Line* line : conf.take("http_port")) {
    const bool is_bare_port = sdp::parse_decimal(line->word(1), UINT16_MAX).has_value();
    const auto spec = ListenSpec::parse(http::join(is_bare_port ? "0.0.0.0:" : "", line->word(1)));
    const bool is_forward = std::ranges::none_of(line->words, [](Bytes option) {
      return option == "intercept" || option == "transparent" || option == "tproxy" || option == "accel" ||
             option == "require-proxy-header";
    });
    if (!spec || !spec->interface.empty() || !is_forward) {
      draft.leave_out(*line,
                      "only a forward proxy's port, with no address or a literal one, is carried over");
      continue;
    }
    addresses.push_back(spec->text());
    if (is_bare_port)
      draft.leave_out(
          *line, http::join("only for IPv4; for IPv6, add \"[::]:", line->word(1), "\" to server.listen"));
  }
  // Our default would open a port that Squid did not have.
  draft.set("server.listen",
            toml_list(addresses.empty() ? std::vector<std::string>{"127.0.0.1:3128"} : addresses));
}

void import_disk(Conf& conf, Draft& draft) {
  const std::vector<const Line*> counts = conf.take("workers");
  const std::uint64_t workers =
      counts.empty()
          ? 1
          : std::max<std::uint64_t>(1, sdp::parse_decimal(counts.back()->word(1), 1024).value_or(1));
  std::map<std::string, std::uint64_t> megabytes;
  std::vector<std::string> paths;
  const std::vector<const Line*> lines = conf.take("cache_dir");
  for (const Line* line : lines) {
    const auto size = sdp::parse_decimal(line->word(3), UINT32_MAX);
    if (!size || *size == 0) {
      draft.leave_out(*line, "a directory must have at least 1 MiB");
      continue;
    }
    const bool is_one_workers = line->word(2).find("${process_") != Bytes::npos;
    if (is_one_workers)
      draft.leave_out(*line, http::join("the workers share one directory, with the space of all ", workers));
    // Beside Squid's own, whose files we cannot read.
    const std::string folder = for_one_process(line->word(2));
    const std::string path = folder.substr(0, folder.find_last_not_of('/') + 1) + "-sdproxy";
    if (!megabytes.contains(path)) paths.push_back(path);
    megabytes[path] += *size * (is_one_workers ? workers : 1);
  }
  if (paths.empty()) return;
  const auto [least, most] = std::ranges::minmax(megabytes | std::views::values);
  if (least != most)
    draft.leave_out(*lines.back(), "our directories have equal shares, so each gets as much as the smallest");
  draft.set("cache.disk_path", paths.size() == 1 ? toml_string(paths.front()) : toml_list(paths));
  draft.set("cache.disk_bytes_max", toml_string(http::join(least * paths.size(), "MiB")));
}

}  // namespace

void import_settings(Conf& conf, Draft& draft) {
  draft.set("http.forwarded_for", toml_string("append"));  // Squid's default.
  draft.set("log.access", toml_string("stdout"));  // Squid's own is a file that we may not be let write.
  for (const Setting& setting : kSettings) {
    for (const Line* line : conf.take(setting.directive)) {
      const Toml value = setting.read(*line);
      value ? draft.set(setting.key, *value)
            : draft.leave_out(*line, http::join(setting.key, " cannot have this value"));
    }
  }
  std::vector<std::string> servers;
  for (const Line* line : conf.take("dns_nameservers"))
    servers.insert(servers.end(), line->words.begin() + 1, line->words.end());
  if (!servers.empty()) draft.set("dns.servers", toml_list(servers));
  import_ports(conf, draft);
  import_disk(conf, draft);
}

void import_cache_rules(Conf& conf, Acls& acls, Draft& draft) {
  std::vector<const Line*> lines = conf.take("cache");
  std::ranges::copy(conf.take("no_cache"), std::back_inserter(lines));
  if (lines.empty()) return;
  const Formula unstored = ~acls.allowed_by(lines, 1).surely;
  if (unstored.is_always()) return draft.set("cache.enabled", "false");
  for (const Formula& part : unstored.kind == Formula::Any ? unstored.parts : std::vector{unstored}) {
    if (!part.key.starts_with("domains")) {
      draft.leave_out(
          *lines.front(),
          "[[cache.rules]] take only domains from Squid, so the cache is turned off until you write them");
      return draft.set("cache.enabled", "false");
    }
    draft.add_table("cache.rules", toml_conditions(part) + "store = false\n");
  }
}

}  // namespace proxy::squid
