// The subcommands of `sdproxy pin`.
#include <fcntl.h>
#include <fmt/chrono.h>
#include <unistd.h>

#include "proxy/cli/conversation.hpp"
#include "proxy/cli/pinned_command.hpp"
#include "proxy/disk/record.hpp"

namespace proxy::cli {
namespace {

constexpr std::int64_t kUsualSeconds = std::int64_t{30} * 24 * 3600;

control::LineSocket ask_about_pin(const Config& config, const char* action, const PinOptions& options,
                                  int file = -1) {
  Json request{
      {"command", "pin"}, {"action", action}, {"cluster", options.cluster}, {"public", options.is_public}};
  if (!options.name.empty()) request["name"] = options.name;
  if (options.seconds) request["seconds"] = *options.seconds;
  auto socket = control::LineSocket::connect(config, true);
  tell(socket, request, file);
  return socket;
}

std::string text_at(const Json& object, const char* name) {
  return printable(object.at(name).get<std::string>());
}
std::string date_at(const Json& pin, const char* name) {
  const std::time_t seconds = pin.at(name);
  std::tm local{};
  localtime_r(&seconds, &local);
  return fmt::format("{:%F %R}", local);
}

// The pin, with the lines that came before it under `members` and `requests`.
Json await_pin(control::LineSocket& socket, Bytes doing) {
  Json members = Json::array();
  Json requests = Json::array();
  Json pin = last_word(socket, [&](const Json& line) {
    if (line.contains("member")) members.push_back(line);
    if (line.contains("url")) requests.push_back(line);
    if (line.contains("length")) show_progress(doing, line);
    if (line.contains("ended") && isatty(STDERR_FILENO) != 0)
      fmt::print(stderr, "\r\033[K{} members have answered", members.size());
  });
  clear_progress();
  pin["user"] = name_of_user(pin.at("owner"));
  pin["members"] = std::move(members);
  pin["requests"] = std::move(requests);
  return pin;
}

void print_pin(Bytes verb, const Json& pin) {
  fmt::print("{}{}: {} replies, {}, until {}\n", verb, text_at(pin, "name"), pin.at("replies").dump(),
             in_units(pin.at("bytes")), date_at(pin, "expires"));
  if (pin.at("protected") == 0) {
    fmt::print("Anyone whom the proxy serves may read all of it.\n");
  } else {
    fmt::print(
        "{} replies go only to a credential that the origin accepted for them; anyone may read the rest.\n",
        pin.at("protected").dump());
  }
  for (const Json& request : pin.at("not_kept"))
    fmt::print("not kept, as it is no download: {}\n", printable(request.get<std::string>()));
}

int report_new_pin(Bytes verb, const Json& pin) {
  print_pin(verb, pin);
  int status = 0;
  for (const Json& member : pin.at("members")) {
    if (!member.contains("problem")) continue;
    const bool has_refused = member.value("reached", false);
    fmt::print(stderr, "sdproxy: {} {}: {}\n", text_at(member, "member"),
               has_refused ? "lacks it" : "will get it when it is back", text_at(member, "problem"));
    if (has_refused) status = kFailed;
  }
  return status;
}

// Returns why the command failed, or nothing. Throws what the proxy complains of.
std::string run_recorded(control::LineSocket& socket, const Config& config, const EnvOptions& options) {
  constexpr auto kReportPeriod = std::chrono::seconds(5);
  PinnedCommand command(config, options, next_line(socket).at("proxy"));
  // In whole lines, since the command has the terminal too.
  for (TimePoint next_report = Clock::now() + kReportPeriod; !command.failure();) {
    const Json progress = next_line(socket);
    if (Clock::now() < next_report) continue;
    next_report = Clock::now() + kReportPeriod;
    fmt::print(stderr, "sdproxy: {} replies and {} so far\n", progress.at("replies").dump(),
               in_units(progress.at("bytes")));
  }
  return *command.failure();
}

void print_lacks(const Json& pin) {
  for (const Json& member : pin.at("members")) {
    if (member.contains("problem"))
      fmt::print("{}: {}\n", text_at(member, "member"), text_at(member, "problem"));
    for (const Json& sha256 : member.value("lacks", Json::array())) {
      const Json& requests = pin.at("requests");
      const auto named = std::ranges::find_if(
          requests, [&sha256](const Json& request) { return request.at("sha256") == sha256; });
      if (named != requests.end())
        fmt::print("{} lacks {}\n", text_at(member, "member"), text_at(*named, "url"));
    }
  }
  const auto is_whole = [](const Json& member) { return member.value("files_lacking", 1) == 0; };
  fmt::print("whole on {} of {} members\n", std::ranges::count_if(pin.at("members"), is_whole),
             pin.at("members").size());
}

}  // namespace

int pin_add(const Config& config, const PinOptions& options, const EnvOptions& command) {
  if (command.command.empty())
    throw ConfigError("name the command after --, as in: sdproxy pin add NAME -- hf download org/model");
  PinOptions timed = options;
  timed.seconds = options.seconds.value_or(kUsualSeconds);
  control::LineSocket socket = ask_about_pin(config, "add", timed);
  tell(socket, {{"failure", run_recorded(socket, config, command)}});
  return report_new_pin("pinned ", await_pin(socket, ""));
}

int pin_list(const Config& config, const PinOptions& options) {
  control::LineSocket socket = ask_about_pin(config, "ls", options);
  Json pins = Json::array();
  const Json room = last_word(socket, [&pins](const Json& pin) { pins.push_back(pin); });
  for (Json& pin : pins) pin["user"] = name_of_user(pin.at("owner"));
  if (options.json) {
    fmt::print("{}", control::to_line(pins));
    return 0;
  }
  constexpr Bytes kRow = "{:<20} {:<12} {:>10}  {:<16}  {:<7}  {:<5}  {}\n";
  fmt::print(kRow, "NAME", "USER", "SIZE", "UNTIL", "WHERE", "WHOLE", "ID");
  for (const Json& pin : pins)
    fmt::print(kRow, text_at(pin, "name"), text_at(pin, "user"), in_units(pin.at("bytes")),
               date_at(pin, "expires"), pin.at("cluster") ? "cluster" : "here",
               pin.at("whole") ? "yes" : "no", text_at(pin, "id"));
  fmt::print("{} of {} is taken\n", in_units(room.at("bytes")), in_units(room.at("limit")));
  return 0;
}

int pin_show(const Config& config, const PinOptions& options) {
  control::LineSocket socket = ask_about_pin(config, "show", options);
  const Json pin = await_pin(socket, "");
  if (options.json) {
    fmt::print("{}", control::to_line(pin));
    return 0;
  }
  print_pin("", pin);
  constexpr Bytes kRow = "{:<4} {:>6} {:>10}  {:<64}  {}\n";
  fmt::print(kRow, "", "STATUS", "SIZE", "SHA-256", "URL");
  for (const Json& request : pin.at("requests")) {
    std::string url = text_at(request, "url");
    if (request.contains("range")) url += " " + text_at(request, "range");
    if (request.contains("resolved")) url += " -> " + text_at(request, "resolved");
    fmt::print(kRow, text_at(request, "method"), request.at("status").dump(), in_units(request.at("size")),
               request.at("sha256").is_null() ? "-" : text_at(request, "sha256"), url);
  }
  print_lacks(pin);
  return 0;
}

int pin_remove(const Config& config, const PinOptions& options) {
  control::LineSocket socket = ask_about_pin(config, "rm", options);
  fmt::print("removed {}\n", text_at(await_pin(socket, ""), "name"));
  return 0;
}

int pin_export(const Config& config, const PinOptions& options) {
  std::string unfinished = options.file + ".XXXXXX";
  const sdp::UniqueFd file(mkostemp(unfinished.data(), O_CLOEXEC));
  if (!file) disk::fail("write " + options.file);
  const std::unique_ptr<const char, int (*)(const char*)> even_if_it_fails(unfinished.c_str(), unlink);
  control::LineSocket socket = ask_about_pin(config, "export", options, file.get());
  const Json pin = await_pin(socket, "exporting");
  std::filesystem::rename(unfinished, options.file);
  fmt::print("exported {}, {}. Whoever has the file can read all of it.\n", text_at(pin, "name"),
             in_units(pin.at("bytes")));
  return 0;
}

int pin_import(const Config& config, const PinOptions& options) {
  const sdp::UniqueFd file(open(options.file.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) disk::fail("read " + options.file);
  control::LineSocket socket = ask_about_pin(config, "import", options, file.get());
  return report_new_pin("imported ", await_pin(socket, "importing"));
}

}  // namespace proxy::cli
