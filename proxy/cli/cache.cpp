// The subcommands that act on a running proxy's cache.
#include <fmt/format.h>
#include <unistd.h>

#include <fstream>
#include <iostream>

#include "proxy/cli/commands.hpp"
#include "proxy/control/line_socket.hpp"
#include "proxy/http/text.hpp"

namespace proxy::cli {
namespace {

using control::Json;

// Returns the proxy's last word. `on_line` gets all before that.
Json command(const Config& config, const Json& request, const std::function<void(const Json&)>& on_line) {
  auto socket = control::LineSocket::connect(config);
  socket.send(request);
  while (const auto line = socket.receive()) {
    if (line->contains("error")) throw std::runtime_error(line->at("error").get<std::string>());
    if (line->contains("done")) return line->at("done");
    on_line(*line);
  }
  throw std::runtime_error("the proxy stopped before it had finished");
}

std::string in_units(std::uint64_t bytes) {
  constexpr std::array<Bytes, 6> kUnits{"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
  const std::size_t unit = std::min<std::size_t>((std::bit_width(bytes | 1) - 1) / 10, kUnits.size() - 1);
  return fmt::format("{:.{}f} {}",
                     static_cast<double>(bytes) / static_cast<double>(std::uint64_t{1} << (10 * unit)),
                     unit == 0 ? 0 : 1, kUnits.at(unit));
}

// On stderr, if that is a terminal.
void show_progress(Bytes label, const Json& progress) {
  constexpr std::uint64_t kWidth = 30;
  if (isatty(STDERR_FILENO) == 0) return;
  const std::uint64_t bytes = progress.at("bytes");
  const std::uint64_t length = progress.at("length");
  const std::string bar(length == 0 ? 0 : std::min(kWidth, bytes * kWidth / length), '#');
  fmt::print(stderr, "\r\033[K{} [{:<{}}] {} of {}", label, bar, kWidth, in_units(bytes),
             length == 0 ? "?" : in_units(length));
}

void clear_progress() {
  if (isatty(STDERR_FILENO) != 0) fmt::print(stderr, "\r\033[K");
}

std::vector<std::string> read_urls(const std::string& file) {
  std::ifstream opened(file);
  std::istream& in = file == "-" ? std::cin : opened;
  std::vector<std::string> urls;
  for (std::string line; std::getline(in, line);) {
    if (line.find('\0') != std::string::npos) throw ConfigError(file + " is not UTF-8 text");
    // A lone CR ends a line too.
    for (Bytes rest = Bytes(line).substr(line.starts_with("\xEF\xBB\xBF") ? 3 : 0); !rest.empty();) {
      const Bytes url = http::trim(http::take_until(rest, '\r'));
      if (!url.empty() && !url.starts_with('#')) urls.emplace_back(url);
    }
  }
  if (!in.eof()) throw ConfigError("cannot read " + file + ": " + std::generic_category().message(errno));
  return urls;
}

// JSON carries only UTF-8, and a terminal must not be sent controls.
std::string printable(Bytes text) {
  std::string out;
  http::append_printable(out, text, true);
  return out;
}

}  // namespace

int cache_list(const Config& config, const CacheOptions& options) {
  Json request{
      {"command", "ls"}, {"sort", options.sort}, {"limit", options.limit == 0 ? INT64_MAX : options.limit}};
  if (options.prefix) request["prefix"] = *options.prefix;
  Json objects = Json::array();
  command(config, request, [&objects](const Json& object) { objects.push_back(object); });
  if (options.json) {
    fmt::print("{}", control::to_line(objects));
    return 0;
  }
  constexpr Bytes kRow = "{:>10} {:>10} {:>8}  {:<6}  {}\n";
  fmt::print(kRow, "HELD", "LENGTH", "HITS", "TIER", "URL");
  for (const Json& object : objects) {
    fmt::print(kRow, in_units(object.at("bytes")),
               object.at("length").is_null() ? "?" : in_units(object.at("length")), object.at("hits").dump(),
               object.at("tier").get<std::string>(),
               object.at("url").get<std::string>() + (object.at("protected") ? " (protected)" : ""));
  }
  return 0;
}

int cache_purge(const Config& config, const CacheOptions& options) {
  std::uint64_t count = 0;
  const auto purge = [&](const char* kind, const std::string& what) {
    count += command(config, {{"command", "purge"}, {kind, what}}, [](const Json&) {})
                 .at("purged")
                 .get<std::uint64_t>();
  };
  if (options.urls.empty() && !options.prefix && !options.host)
    throw ConfigError("name a URL, --prefix or --host to purge");
  for (const std::string& url : options.urls) purge("url", url);
  if (options.prefix) purge("prefix", *options.prefix);
  if (options.host) purge("host", *options.host);
  fmt::print("{}", options.json ? control::to_line({{"purged", count}})
                                : fmt::format("purged {} object{}\n", count, count == 1 ? "" : "s"));
  return 0;
}

int cache_fetch(const Config& config, const CacheOptions& options) {
  std::vector<std::string> urls = options.urls;
  if (options.from) std::ranges::move(read_urls(*options.from), std::back_inserter(urls));
  if (urls.empty() && !options.from) throw ConfigError("name a URL, or a list of them with --from");
  Json results = Json::array();
  bool failed = false;
  for (const std::string& url : urls) {
    const std::string label = fmt::format("{}/{}", results.size() + 1, urls.size());
    Json result{{"url", url}};
    result.update(command(config, {{"command", "fetch"}, {"url", url}, {"headers", options.headers}},
                          [&label](const Json& progress) { show_progress(label, progress); }));
    clear_progress();
    const bool has_problem = result.contains("problem");
    failed |= has_problem;
    if (!options.json) {
      fmt::print(
          "{:<8} {}: {}\n", result.at("result").get<std::string>(), printable(url),
          has_problem ? printable(result.at("problem").get<std::string>()) : in_units(result.at("bytes")));
      std::fflush(stdout);
    }
    results.push_back(std::move(result));
  }
  if (options.json) fmt::print("{}", control::to_line(results));
  return failed ? 1 : 0;
}

int cache_verify(const Config& config, const CacheOptions& options) {
  std::vector<std::string> damaged;
  Json result = command(config, {{"command", "verify"}}, [&damaged](const Json& line) {
    line.contains("url") ? damaged.push_back(line.at("url")) : show_progress("checking", line);
  });
  clear_progress();
  result["damaged"] = damaged;
  if (options.json) {
    fmt::print("{}", control::to_line(result));
  } else {
    for (const std::string& url : damaged) fmt::print("damaged, and will be fetched again: {}\n", url);
    fmt::print("checked {} objects, {}: {} damaged\n", result.at("objects").dump(),
               in_units(result.at("bytes")), damaged.size());
  }
  return damaged.empty() ? 0 : 1;
}

}  // namespace proxy::cli
