// The settings. keys.cpp has their names, defaults and limits; docs/configuration.md explains them.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <stdexcept>

#include "proxy/access/policy.hpp"
#include "proxy/config/cache_rule.hpp"
#include "proxy/config/listen.hpp"
#include "proxy/sites/site.hpp"

namespace proxy {

using Milliseconds = std::chrono::milliseconds;

struct Parent {
  std::string name;
  std::string host;
  std::uint16_t port = 0;
  bool sdp = false;
  std::string pool_key;
  std::string authorization;  // The value of Proxy-Authorization, or empty.
  bool passes_login = false;  // A client's own Proxy-Authorization goes to it, and its 407 to the client.
  // Shared by the workers, so that one's failed connect spares the others theirs.
  mutable std::atomic<TimePoint> down_until{};
  mutable std::atomic<TimePoint> next_probe{};  // kNever while one runs.
  mutable std::atomic<bool> frozen{false};      // It has not answered a probe.
  mutable std::atomic<bool> has_failed{false};  // And has not answered since.
};

struct Route {
  access::Conditions conditions;
  std::vector<const Parent*> parents;  // Empty: go direct.
};

enum class ForwardedFor : std::uint8_t { Pass, Append, Delete };
enum class LogFormat : std::uint8_t { Squid, Json };

struct Config {
  struct Server {
    std::vector<ListenSpec> listen;
    std::optional<std::set<Transport>> transports;
    unsigned workers{};
    std::size_t connections_max{};
    std::size_t connections_per_client_max{};
    Milliseconds drain_timeout{};
    Milliseconds takeover_timeout{};
    Duration coalesce{};
  } server;

  struct Admin {
    std::optional<Address> listen;
    std::size_t connection_series_max{};
    bool show_requests{};
  } admin;

  struct Sdp : sdp::Settings {
    std::size_t memory_bytes_max{};
    Duration busy_poll{};
    std::uint16_t iwarp_port{};
  } sdp;

  struct Http {
    std::size_t header_bytes_max{};
    Milliseconds idle_timeout{};
    Milliseconds request_head_timeout{};
    Milliseconds tunnel_idle_timeout{};
    ForwardedFor forwarded_for{};
    std::string via_name;
  } http;

  struct Upstream {
    Milliseconds connect_timeout{};
    Milliseconds response_timeout{};
    Milliseconds idle_timeout{};
    Milliseconds parent_retry{};
    Milliseconds outage_patience{};
    std::size_t idle_connections_max{};
    std::vector<std::unique_ptr<Parent>> parents;
    std::vector<Route> routes;
    Route default_route;
    bool passes_logins = false;  // Some parent does.
  } upstream;

  struct Dns {
    std::vector<Address> servers;
    Milliseconds timeout{};
  } dns;

  access::Policy access;

  struct Cache {
    bool enabled{};
    std::size_t memory_bytes_max{};
    std::size_t object_bytes_max{};
    std::vector<std::string> disk_paths;
    std::uint64_t disk_bytes_max{};  // 0 if unset.
    std::size_t fill_connections_max{};
    Milliseconds fill_stall_timeout{};
    std::vector<CacheRule> rules;

    // What is on the disk needs some memory for its heads.
    [[nodiscard]] std::size_t memory_limit() const {
      constexpr std::size_t kLeastWithDisk = std::size_t{4} << 20;
      return enabled ? std::max(memory_bytes_max, disk_paths.empty() ? 0 : kLeastWithDisk) : 0;
    }
  } cache;

  struct Pins {
    std::optional<std::uint64_t> bytes_max;
    std::optional<std::uint64_t> user_bytes_max;
  } pins;

  struct Https {
    std::string trust_file;  // Empty for none.
    std::string ca_path;     // The same.
    Milliseconds grant_life{};
  } https;

  sites::Sites sites;

  struct Cluster {
    struct Name {
      std::string host;
      std::uint16_t port = 0;
      bool is_rail = false;  // A further address of the member before it.
      unsigned rack = 0;     // From 1; 0 unless cluster.racks has this name.
    };
    std::vector<std::pair<sdp::Network, unsigned>> subnets;  // With their racks.
    std::vector<Name> members;                               // Empty for no cluster.
    std::vector<std::string> secrets;
    Milliseconds timeout{};
    bool trusts_fabric{};
    std::uint64_t origin_rate_max{};  // In bytes a second; 0 if unset.
  } cluster;

  struct Log {
    std::string level;
    std::string access;  // Empty for none, "stdout", or an absolute path.
    LogFormat format{};
    bool query_strings{};
  } log;

  // Settings that cannot do what they say. `check` fails on them, but a proxy starts and warns.
  std::vector<std::string> flaws;

  // Each key's effective value as TOML, in the manual's order; empty if it is unset.
  std::vector<std::pair<std::string, std::string>> effective;
};

// Names the place, the key and the cause.
class ConfigError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct ConfigSources {
  std::string file;
  std::vector<std::string> overrides;  // KEY=VALUE
};

// The defaults, then the file, then SDPROXY_* variables, then the overrides. Throws ConfigError.
// Given the `running` config, keys that need a restart keep their values, and are listed in `ignored`.
std::shared_ptr<const Config> load_config(const ConfigSources& sources, const Config* running = nullptr,
                                          std::vector<std::string>* ignored = nullptr);

// The effective config as a file that could be loaded again, but for passwords, which are left out.
std::string to_toml(const Config& config);

}  // namespace proxy
