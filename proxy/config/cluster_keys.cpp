#include "proxy/config/cluster_keys.hpp"

#include <fnmatch.h>

#include "proxy/http/text.hpp"
#include "proxy/http/url.hpp"

namespace proxy::config {
namespace {
constexpr std::size_t kMemberNamesMax = 8192;
constexpr std::size_t kSecretsMax = 4;
// Whoever records a handshake can try guesses at it.
constexpr std::size_t kSecretBytesMin = 32;
constexpr std::size_t kRailsMax = 16;

Config::Cluster::Name read_name(const Value& value, std::uint16_t own_port) {
  const std::string text(http::trim(value.text()));
  http::Url url;
  if (url.parse_authority(text) && url.parse_authority(http::join(text, ":", own_port)))
    value.reject(http::excerpt(text) + R"( is not like "10.0.0.1:3128", "[fd00::1]:3128" or "node1:3128")");
  if (url.literal && url.literal->is_wildcard()) value.reject(text + " is no host's address");
  return {std::string(url.dns_name), url.port};
}

}  // namespace

void read_members(const Value& value, Config& config) {
  const std::vector<Value> elements = value.list();
  if (elements.size() > kMemberNamesMax) value.reject(http::join("has over ", kMemberNamesMax, " entries"));
  for (const Value& element : elements) {
    const std::vector<Value> rails = element.list();
    if (rails.empty() || rails.size() > kRailsMax)
      element.reject(http::join("a member has from 1 to ", kRailsMax, " addresses"));
    for (const Value& rail : rails) {
      config.cluster.members.push_back(read_name(rail, config.server.listen.front().address.port));
      config.cluster.members.back().is_rail = &rail != &rails.front();
    }
  }
}

void read_racks(const Value& value, Config& config) {
  constexpr std::size_t kSubnetsMax = 1024;
  unsigned number = 0;
  for (const Value& rack : value.list()) {
    ++number;
    for (const Value& element : rack.list()) {
      const std::string text = http::lowered(http::trim(element.text()));
      if (const auto subnet = sdp::Network::parse(text)) {
        config.cluster.subnets.emplace_back(*subnet, number);
        continue;
      }
      bool is_known = false;
      for (Config::Cluster::Name& member : config.cluster.members) {
        if (fnmatch(text.c_str(), member.host.c_str(), 0) != 0) continue;
        if (member.rack != 0 && member.rack != number) element.reject(member.host + " is in two racks");
        member.rack = number;
        is_known = true;
      }
      if (!is_known)
        element.reject(http::excerpt(text) + " is no subnet, and matches no name in cluster.members");
    }
  }
  if (config.cluster.subnets.size() > kSubnetsMax)
    value.reject(http::join("has over ", kSubnetsMax, " subnets"));
}

void read_secrets(const Value& value, Config& config) {
  if (config.cluster.members.empty()) return;
  std::vector<std::string>& secrets = config.cluster.secrets;
  value.read_lines([&secrets](Bytes line) -> const char* {
    if (line.size() < kSecretBytesMin)
      return "a secret must have at least 32 characters; make one with `openssl rand -hex 32`";
    secrets.emplace_back(line);
    return secrets.size() > kSecretsMax ? "there may be at most 4 secrets, one on each line" : nullptr;
  });
  if (secrets.empty()) value.reject("the file holds no secret; make one with `openssl rand -hex 32`");
}

}  // namespace proxy::config
