// The subcommands that act on a running proxy's cache.
#include <fmt/format.h>

#include <fstream>
#include <iostream>

#include "proxy/cli/commands.hpp"
#include "proxy/cli/conversation.hpp"
#include "proxy/http/text.hpp"

namespace proxy::cli {
namespace {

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

// Returns a line for each member, and for this proxy if it is not one.
Json run_on_members(const Config& config, const Json& request) {
  Json members;
  if (command_members(config, {{"command", "everywhere"}, {"request", request}}, members).at("listed"))
    return members;
  members.push_back({{"member", config.server.listen.front().text()}, {"self", true}});
  members.back().update(command(config, request, [](const Json&) {}));
  return members;
}

// Its `problem` names each member that lacks the object.
Json fetch_on_members(const Config& config, const Json& request) {
  Json result{{"result", "present"}, {"bytes", 0}, {"members", run_on_members(config, request)}};
  std::string problems;
  for (const Json& member : result.at("members")) {
    if (member.contains("problem")) {
      http::append(problems, problems.empty() ? "" : "; ", member.at("member").get<std::string>(), ": ",
                   member.at("problem").get<std::string>());
    } else {
      result.at("bytes") = member.at("bytes");
      if (member.at("result") != "present") result.at("result") = "fetched";
    }
  }
  if (!problems.empty()) result.update({{"result", "failed"}, {"problem", problems}});
  return result;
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
               object.at("url").get<std::string>() + (object.at("protected") ? " (protected)" : "") +
                   (object.value("stripes", false) ? " (stripes)" : ""));
  }
  return 0;
}

int cache_purge(const Config& config, const CacheOptions& options) {
  std::uint64_t count = 0;
  Json unreached = Json::object();
  bool is_everywhere = false;
  const auto purge = [&](const char* kind, const std::string& what) {
    const Json request{{"command", "purge"}, {kind, what}};
    const Json here = command(config, request, [](const Json&) {});
    count += here.value("purged", std::uint64_t{0});
    is_everywhere = options.cluster || (!options.local && here.value("in_cluster", false));
    if (!is_everywhere) return;
    for (const Json& result : run_on_members(config, request)) {
      count += result.value("purged", std::uint64_t{0});
      if (result.contains("problem"))
        unreached[result.at("member").get<std::string>()] = result.at("problem");
    }
  };
  if (options.urls.empty() && !options.prefix && !options.host)
    throw ConfigError("name a URL, --prefix or --host to purge");
  Json unmatched = Json::object();
  for (const std::string& url : options.urls) {
    const std::uint64_t before = count;
    // The origin is asked where it leads only if nothing here tells.
    for (const bool may_ask : {false, true}) {
      if (count > before) break;
      const Json followed = command(
          config, {{"command", "follow"}, {"url", url}, {"headers", options.headers}, {"may_ask", may_ask}},
          [](const Json&) {});
      for (const Json& one : followed.at("urls")) purge("url", one);
      if (may_ask && count == before) unmatched[url] = followed.at("stopped_by");
    }
  }
  for (const auto& [kind, what] : {std::pair("prefix", options.prefix), std::pair("host", options.host)}) {
    const std::uint64_t before = count;
    if (what) purge(kind, *what);
    if (what && count == before) unmatched[*what] = "";
  }
  for (const auto& [what, cause] : unmatched.items()) {
    const std::string stopped_by = printable(cause.get<std::string>());
    fmt::print(stderr, "sdproxy: nothing matched {}{}{}\n", printable(what),
               stopped_by.empty() ? "" : "; it could not be followed: ", stopped_by);
  }
  if (options.json) {
    Json result{{"purged", count}};
    if (is_everywhere) result["unreached"] = unreached;
    fmt::print("{}", control::to_line(result));
  } else {
    fmt::print("purged {} object{}\n", count, count == 1 ? "" : "s");
    for (const auto& [member, problem] : unreached.items())
      fmt::print("not purged on {}: {}\n", member, printable(problem.get<std::string>()));
  }
  return unreached.empty() ? 0 : 1;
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
    const Json request{{"command", "fetch"}, {"url", url}, {"headers", options.headers}};
    result.update(options.cluster ? fetch_on_members(config, request)
                                  : command(config, request, [&label](const Json& progress) {
                                      show_progress(label, progress);
                                    }));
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
