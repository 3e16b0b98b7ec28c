// Each key's name, default, limits and home.
#include "proxy/config/keys.hpp"

#include <fmt/format.h>

#include "proxy/config/cluster_keys.hpp"
#include "proxy/config/listen.hpp"
#include "proxy/config/rules.hpp"
#include "proxy/config/site_tables.hpp"
#include "proxy/http/text.hpp"
#include "sdp/base/limits.hpp"
#include "sdp/protocol/wire.hpp"

namespace proxy::config {
namespace {

constexpr std::uint64_t kMiB = 1 << 20;
constexpr std::uint64_t kSizeMax = std::uint64_t{1} << 46;
constexpr std::uint64_t kCountMax = 1 << 24;
constexpr std::uint64_t kRingMax = 4096;
constexpr std::array<Bytes, 3> kForwardedFor{"pass", "append", "delete"};
constexpr std::array<Bytes, 2> kDefaults{"deny", "allow"};
constexpr std::array<Bytes, 4> kLevels{"debug", "info", "warning", "error"};
constexpr std::array<Bytes, 2> kFormats{"squid", "json"};

Milliseconds duration(const Value& value) {
  return Milliseconds(value.number(1, std::uint64_t{30} * 24 * 3600 * 1000));
}

template <class Field>
void assign(Field& field, std::uint64_t value) {
  field = static_cast<Field>(value);
}

void read_listen(const Value& value, Config& config) {
  for (const Value& element : value.list()) {
    const auto spec = ListenSpec::parse(element.text());
    if (!spec)
      element.reject(http::excerpt(element.text()) +
                     R"( is not like "0.0.0.0:3128", "[::]:3128" or "ib0:3128")");
    config.server.listen.push_back(*spec);
  }
  if (config.server.listen.empty()) value.reject("needs at least one address");
}

void read_transports(const Value& value, Config& config) {
  auto& transports = config.server.transports.emplace();
  for (const Value& element : value.list())
    transports.insert(sdp::kTransports[element.choice(sdp::kTransportNames)]);
  if (transports.empty()) value.reject("needs at least one transport");
}

void read_admin(const Value& value, Config& config) {
  if (http::equals_ignoring_case(value.text(), "off")) return;
  config.admin.listen = Address::parse(value.text());
  if (!config.admin.listen) value.reject(R"(must be like "127.0.0.1:9328", or "off")");
}

void read_ring_max(const Value& value, Config& config) {
  assign(config.sdp.ring_max, value.number(sdp::wire::kRingMin, kRingMax));
  if (config.sdp.ring_max < config.sdp.ring_min) {
    value.reject(
        fmt::format("is {}, which is below sdp.ring_min ({})", config.sdp.ring_max, config.sdp.ring_min));
  }
}

void read_via_name(const Value& value, Config& config) {
  config.http.via_name = value.text();
  const Bytes name = config.http.via_name;
  if (!http::is_host_name(name) || http::is_digit(name.front()))
    value.reject("must be like a host name, and start with a letter");
}

void read_dns_servers(const Value& value, Config& config) {
  for (const Value& element : value.list()) {
    auto server = Address::parse(element.text());
    if (!server) server = Address::parse_ip(element.text(), 53);
    if (!server) element.reject("must be an IP address, with or without a port");
    config.dns.servers.push_back(*server);
  }
}

void read_access_log(const Value& value, Config& config) {
  const std::string word = http::lowered(value.text());
  if (word.empty()) value.reject(R"(must be "off", "stdout" or a path)");
  if (word != "off")
    config.log.access = word == "stdout" ? word : std::filesystem::absolute(value.path()).string();
}

void read_disk_path(const Value& value, Config& config) {
  constexpr std::size_t kDisksMax = 32;
  std::vector<std::string>& paths = config.cache.disk_paths;
  if (value.node().is_string() && http::equals_ignoring_case(value.text(), "off")) return;
  for (const Value& one : value.list()) {
    if (one.text().empty()) one.reject(R"(must be a directory, a list of them, or "off")");
    const std::string path = std::filesystem::absolute(one.path());
    if (std::ranges::count(paths, path) > 0) one.reject("names " + path + " twice");
    paths.push_back(path);
  }
  if (paths.size() > kDisksMax) value.reject(http::join("may name at most ", kDisksMax, " directories"));
}

std::string file_path(const Value& value) {
  if (value.text().empty()) value.reject("must be a path");
  return std::filesystem::absolute(value.path()).lexically_normal();
}

std::vector<Key> make_keys() {
  using V = const Value&;
  using C = Config&;
  constexpr auto reload = Key::OnReload;
  constexpr auto restart = Key::OnRestart;
  const sdp::Settings tuned;
  // For a package's service, whose choice must give way to the config file's.
  const char* default_disk_path = std::getenv("SDPROXY_DEFAULT_DISK_PATH");
  // clang-format off
  return {
    {"server.listen", restart, R"(["0.0.0.0:3128"])", read_listen},
    {"server.transports", restart, "", read_transports},
    {"server.workers", restart, "0", [](V v, C c) { assign(c.server.workers, v.number(0, 1024)); }},
    {"server.connections_max", reload, "65536", [](V v, C c) { c.server.connections_max = v.number(1, kCountMax); }},
    {"server.connections_per_client_max", reload, "0", [](V v, C c) { c.server.connections_per_client_max = v.number(0, kCountMax); }},
    {"server.drain_timeout_ms", reload, "25000", [](V v, C c) { c.server.drain_timeout = duration(v); }},
    {"server.takeover_timeout_ms", reload, "86400000", [](V v, C c) { c.server.takeover_timeout = duration(v); }},
    {"server.coalesce_us", reload, "100", [](V v, C c) { c.server.coalesce = std::chrono::microseconds(v.number(0, 1000)); }},
    {"admin.listen", restart, R"("127.0.0.1:9328")", read_admin},
    {"admin.connection_series_max", reload, "256", [](V v, C c) { c.admin.connection_series_max = v.number(0, kCountMax); }},
    {"admin.show_requests", reload, "false", [](V v, C c) { c.admin.show_requests = v.flag(); }},
    {"sdp.buffer_bytes", restart, fmt::format(R"("{}KiB")", tuned.buffer_bytes / 1024), [](V v, C c) { assign(c.sdp.buffer_bytes, v.size(sdp::wire::kBufferBytesMin, sdp::wire::kBufferBytesMax)); }},
    {"sdp.ring_min", reload, std::to_string(tuned.ring_min), [](V v, C c) { assign(c.sdp.ring_min, v.number(sdp::wire::kRingMin, kRingMax)); }},
    {"sdp.ring_max", reload, std::to_string(tuned.ring_max), read_ring_max},
    {"sdp.shared_ring", restart, std::to_string(tuned.shared_ring), [](V v, C c) { assign(c.sdp.shared_ring, v.number(8, 16384)); }},
    {"sdp.memory_bytes_max", reload, fmt::format(R"("{}MiB")", sdp::usable_memory_bytes() / 4 / kMiB), [](V v, C c) { c.sdp.memory_bytes_max = v.size(kMiB, kSizeMax); }},
    {"sdp.srq", restart, "true", [](V v, C c) { c.sdp.srq = v.flag(); }},
    {"sdp.share_links", restart, "true", [](V v, C c) { c.sdp.share_links = v.flag(); }},
    {"sdp.zero_copy_bytes_min", reload, "0", [](V v, C c) { c.sdp.zero_copy_bytes_min = v.size(0, 1024 * kMiB); }},
    {"sdp.iwarp_port", restart, "0", [](V v, C c) { assign(c.sdp.iwarp_port, v.number(0, UINT16_MAX)); }},
    {"sdp.type_of_service", restart, "", [](V v, C c) { c.sdp.type_of_service = v.number(0, 255); }},
    {"sdp.ack_timeout", restart, "", [](V v, C c) { c.sdp.ack_timeout = v.number(1, 31); }},
    {"sdp.keepalive_ms", restart, "30000", [](V v, C c) { c.sdp.keepalive = duration(v); }},
    {"sdp.handshake_timeout_ms", restart, "30000", [](V v, C c) { c.sdp.handshake_timeout = duration(v); }},
    {"sdp.busy_poll_us", restart, "15", [](V v, C c) { c.sdp.busy_poll = std::chrono::microseconds(v.number(0, 10000)); }},
    {"http.header_bytes_max", reload, R"("64KiB")", [](V v, C c) { c.http.header_bytes_max = v.size(1024, kMiB); }},
    {"http.idle_timeout_ms", reload, "120000", [](V v, C c) { c.http.idle_timeout = duration(v); }},
    {"http.request_head_timeout_ms", reload, "30000", [](V v, C c) { c.http.request_head_timeout = duration(v); }},
    {"http.tunnel_idle_timeout_ms", reload, "900000", [](V v, C c) { c.http.tunnel_idle_timeout = duration(v); }},
    {"http.forwarded_for", reload, R"("pass")", [](V v, C c) { assign(c.http.forwarded_for, v.choice(kForwardedFor)); }},
    {"http.via_name", restart, "", read_via_name},
    {"access.clients", reload, "", [](V v, C c) { c.access.clients = read_networks(v); }},
    {"access.own_user_only", restart, "false", [](V v, C c) { c.access.own_user_only = v.flag(); }},
    {"access.connect_ports", reload, "[443]", [](V v, C c) { c.access.connect_ports = read_ports(v); }},
    {"access.safe_ports", reload, "", [](V v, C c) { c.access.safe_ports = read_ports(v); }},
    {"access.squid_dns_rules", reload, "false", [](V v, C c) { c.access.squid_dns_rules = v.flag(); }},
    {"access.lower_case_user_names", reload, "false", [](V v, C c) { c.access.lower_case_user_names = v.flag(); }},
    {"access.password_file", reload, "", read_passwords},
    {"access.default", reload, R"("allow")", [](V v, C c) { c.access.allow_by_default = v.choice(kDefaults) == 1; }},
    {"access.rules", reload, "[]", read_rules},
    {"upstream.connect_timeout_ms", reload, "30000", [](V v, C c) { c.upstream.connect_timeout = duration(v); }},
    {"upstream.response_timeout_ms", reload, "300000", [](V v, C c) { c.upstream.response_timeout = duration(v); }},
    {"upstream.idle_timeout_ms", reload, "15000", [](V v, C c) { c.upstream.idle_timeout = duration(v); }},
    {"upstream.idle_connections_max", reload, "16384", [](V v, C c) { c.upstream.idle_connections_max = v.number(0, kCountMax); }},
    {"upstream.parent_retry_ms", reload, "5000", [](V v, C c) { c.upstream.parent_retry = duration(v); }},
    {"upstream.outage_after_ms", reload, "3000", [](V v, C c) { c.upstream.outage_patience = duration(v); }},
    {"upstream.parents", reload, "[]", read_parents},
    {"upstream.routes", reload, "[]", read_routes},
    {"dns.servers", restart, "", read_dns_servers},
    {"dns.timeout_ms", restart, "2000", [](V v, C c) { c.dns.timeout = Milliseconds(v.number(1, 60000)); }},
    {"cache.enabled", reload, "true", [](V v, C c) { c.cache.enabled = v.flag(); }},
    {"cache.memory_bytes_max", reload, R"("256MiB")", [](V v, C c) { c.cache.memory_bytes_max = v.size(0, kSizeMax); }},
    {"cache.object_bytes_max", reload, R"("128MiB")", [](V v, C c) { c.cache.object_bytes_max = v.size(0, kSizeMax); }},
    {"cache.disk_path", restart, default_disk_path != nullptr ? default_disk_path : "", read_disk_path},
    {"cache.disk_bytes_max", reload, "", [](V v, C c) { c.cache.disk_bytes_max = v.size(kMiB, kSizeMax << 10); }},
    {"cache.fill_connections_max", reload, "8", [](V v, C c) { c.cache.fill_connections_max = v.number(1, 64); }},
    {"cache.fill_stall_timeout_ms", reload, "5000", [](V v, C c) { c.cache.fill_stall_timeout = duration(v); }},
    {"cache.rules", reload, "[]", read_cache_rules},
    {"pins.bytes_max", reload, "", [](V v, C c) { c.pins.bytes_max = v.size(0, kSizeMax << 10); }},
    {"pins.user_bytes_max", reload, "", [](V v, C c) { c.pins.user_bytes_max = v.size(0, kSizeMax << 10); }},
    {"https.trust_file", reload, "", [](V v, C c) { c.https.trust_file = file_path(v); }},
    {"https.ca_path", reload, "", [](V v, C c) { c.https.ca_path = file_path(v); }},
    {"https.grant_ms", reload, "5000", [](V v, C c) { c.https.grant_life = Milliseconds(v.number(0, 300000)); }},
    {"sites", reload, "[]", read_sites},
    {"cluster.members", reload, "", read_members},
    {"cluster.racks", reload, "", read_racks},
    {"cluster.secret_file", reload, "", read_secrets},
    {"cluster.timeout_ms", reload, "3000", [](V v, C c) { c.cluster.timeout = Milliseconds(v.number(500, 600000)); }},
    {"cluster.trust_fabric", reload, "false", [](V v, C c) { c.cluster.trusts_fabric = v.flag(); }},
    {"cluster.origin_bytes_per_second_max", reload, "", [](V v, C c) { c.cluster.origin_rate_max = v.size(kMiB / 16, kSizeMax); }},
    {"log.level", reload, R"("info")", [](V v, C c) { c.log.level = kLevels[v.choice(kLevels)]; }},
    {"log.access", reload, R"("off")", read_access_log},
    {"log.format", reload, R"("squid")", [](V v, C c) { assign(c.log.format, v.choice(kFormats)); }},
    {"log.query_strings", reload, "false", [](V v, C c) { c.log.query_strings = v.flag(); }},
  };
  // clang-format on
}

}  // namespace

const std::vector<Key>& keys() {
  static const std::vector<Key> all = make_keys();
  return all;
}

}  // namespace proxy::config
