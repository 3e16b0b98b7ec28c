// The subcommands that ask a running proxy's admin port.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "proxy/cli/client.hpp"
#include "proxy/cli/commands.hpp"

namespace proxy::cli {
namespace {

std::string get(const Config& config, const AdminOptions& options, const std::string& path) {
  std::optional<Address> address =
      options.address.empty() ? config.admin.listen : resolve_endpoint(options.address);
  if (!address) throw ConfigError("admin.listen is off, so there is no admin port to ask");
  try {
    const Answer answer = ask(*address, Transport::Tcp, fmt::format("GET {} HTTP/1.0\r\n\r\n", path));
    if (answer.status != 200) throw std::runtime_error(fmt::format("{} gave status {}", path, answer.status));
    return answer.body;
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("the admin port at {}: {}", address->text(), error.what()));
  }
}

}  // namespace

int connections(const Config& config, const AdminOptions& options) {
  const std::string body =
      get(config, options,
          options.limit == 0 ? "/connections" : fmt::format("/connections?limit={}", options.limit));
  if (options.json) {
    fmt::print("{}", body);
    return 0;
  }
  constexpr Bytes kRow = "{:>8}  {:<24} {:<9} {:<5} {:>9} {:>9} {:>9} {:>12} {:>12} {:>7}\n";
  fmt::print(kRow, "ID", "PEER", "TRANSPORT", "STATE", "MEMORY", "RING", "REQUESTS", "RECEIVED", "SENT",
             "AGE");
  for (const auto& row : nlohmann::json::parse(body)) {
    const auto text = [&row](const char* key) {
      return row.at(key).is_string() ? row.at(key).get<std::string>() : row.at(key).dump();
    };
    fmt::print(kRow, text("id"), text("peer"), text("transport"), text("state"), text("memory_bytes"),
               text("transport") == "tcp" ? "-" : text("ring_used") + "/" + text("ring_depth"),
               text("requests"), text("bytes_received"), text("bytes_sent"), text("age_seconds") + "s");
  }
  return 0;
}

int health(const Config& config, const AdminOptions& options) {
  fmt::print("{}", get(config, options, "/readyz"));
  return 0;
}

}  // namespace proxy::cli
