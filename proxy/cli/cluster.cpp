#include <fmt/format.h>

#include "proxy/cli/commands.hpp"
#include "proxy/cli/conversation.hpp"

namespace proxy::cli {
namespace {

std::string remark_on(const Json& member) {
  std::string remark = member.contains("problem") ? printable(member.at("problem").get<std::string>())
                       : member.at("same_list")   ? ""
                                                  : "its list of members differs";
  if (member.at("self")) remark.insert(0, remark.empty() ? "this proxy" : "this proxy; ");
  return remark.empty() ? remark : "  " + remark;
}

}  // namespace

int cluster_members(const Config& config, bool json) {
  Json members;
  command_members(config, {{"command", "members"}}, members);
  for (Json& member : members) member["health"] = member.contains("problem") ? "down" : "up";
  if (json) {
    fmt::print("{}", control::to_line(members));
  } else {
    constexpr Bytes kRow = "{:<24} {:<6} {:<9} {:>10} {:>10}{}\n";
    fmt::print(kRow, "MEMBER", "HEALTH", "TRANSPORT", "SENT", "RECEIVED", "");
    for (const Json& member : members) {
      const auto bytes = [&member](const char* name) {
        return member.contains(name) ? in_units(member.at(name)) : "-";
      };
      fmt::print(kRow, member.at("member").get<std::string>(), member.at("health").get<std::string>(),
                 member.value("transport", "-"), bytes("sent_bytes"), bytes("received_bytes"),
                 remark_on(member));
    }
  }
  return 0;
}

}  // namespace proxy::cli
