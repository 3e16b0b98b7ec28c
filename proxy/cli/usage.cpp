#include <fmt/format.h>

#include "proxy/cli/commands.hpp"
#include "proxy/cli/conversation.hpp"
#include "proxy/http/text.hpp"
#include "proxy/usage/amounts.hpp"

namespace proxy::cli {
namespace {

// A Unix user and a login of one name are taken for one person.
std::string person_of(Bytes name) {
  const Bytes rest = name.substr(name.find(' ') + 1);
  const auto id = name.starts_with(usage::kUnixUser) ? sdp::parse_decimal(rest, UINT32_MAX) : std::nullopt;
  return id ? name_of_user(*id) : std::string(rest);
}

Json row_of(const usage::Amounts& amounts) {
  return {{"delivered", amounts.delivered},
          {"fetched", amounts.fetched},
          {"saved", static_cast<std::int64_t>(amounts.delivered - amounts.fetched)}};
}

void print_row(Bytes name, const Json& row) {
  const std::int64_t saved = row.at("saved");
  fmt::print("{:<32} {:>11} {:>11} {:>11}\n", printable(name), in_units(row.at("delivered")),
             in_units(row.at("fetched")), (saved < 0 ? "-" : "") + in_units(std::abs(saved)));
}

}  // namespace

int show_usage(const Config& config, const UsageOptions& options) {
  constexpr std::int64_t kDaySeconds = 86400;
  const std::int64_t days = 1 + ((options.seconds - 1) / kDaySeconds);
  auto socket = control::LineSocket::connect(config, true);
  tell(socket, {{"command", "usage"}, {"days", days}, {"by", options.by}, {"cluster", options.cluster}});
  std::map<std::string, usage::Amounts> by_name;
  Json unreached = Json::object();
  const auto take = [&](const Json& line) {
    if (line.contains("problem")) unreached[line.at("member").get<std::string>()] = line.at("problem");
    for (const Json& row : line.value("rows", Json::array())) {
      const std::string name = row.at(0);
      by_name[options.by == "user" ? person_of(name) : name] += {row.at(1), row.at(2)};
    }
  };
  take(last_word(socket, take));

  usage::Amounts all;
  std::vector<Json> rows;
  for (const auto& [name, amounts] : by_name) {
    all += amounts;
    rows.push_back({{options.by, name}});
    rows.back().update(row_of(amounts));
  }
  std::ranges::sort(rows, [&options](const Json& one, const Json& other) {
    return std::tie(other.at("delivered"), one.at(options.by)) <
           std::tie(one.at("delivered"), other.at(options.by));
  });
  if (options.json) {
    fmt::print("{}", control::to_line(
                         {{"days", days}, {"rows", rows}, {"total", row_of(all)}, {"unreached", unreached}}));
  } else {
    fmt::print("{:<32} {:>11} {:>11} {:>11}\n", options.by == "user" ? "USER" : "SITE", "DELIVERED",
               "FETCHED", "SAVED");
    for (const Json& row : rows) print_row(row.at(options.by).get<std::string>(), row);
    print_row(fmt::format("in all, over {} day{}", days, days == 1 ? "" : "s"), row_of(all));
  }
  for (const auto& [member, problem] : unreached.items())
    fmt::print(stderr, "sdproxy: {} is not counted: {}\n", member, printable(problem.get<std::string>()));
  return unreached.empty() ? 0 : kFailed;
}

}  // namespace proxy::cli
