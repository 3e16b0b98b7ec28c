// The subcommands. Each returns the exit status, or throws ConfigError (2) or std::runtime_error (1).
#pragma once

#include "proxy/config/config.hpp"

namespace proxy::cli {

inline constexpr int kFailed = 1;
inline constexpr int kBadUsage = 2;

int check(const Config& config);
int import_squid(const std::string& file);

struct AdminOptions {
  std::string address;  // Empty: the config's.
  std::size_t limit = 50;
  bool json = false;
  std::string sort = "memory";
  bool watch = false;
  std::optional<std::uint64_t> end;  // A connection's id.
};
int connections(const Config& config, const AdminOptions& options);
int health(const Config& config, const AdminOptions& options);

struct CacheOptions {
  std::vector<std::string> urls;
  std::optional<std::string> prefix;
  std::optional<std::string> host;
  std::optional<std::string> from;
  std::vector<std::string> headers;
  std::string sort = "size";
  std::size_t limit = 50;
  bool json = false;
  bool cluster = false;  // On every member.
  bool local = false;    // On no other.
};
int cache_list(const Config& config, const CacheOptions& options);
int cache_purge(const Config& config, const CacheOptions& options);
int cache_fetch(const Config& config, const CacheOptions& options);
int cache_verify(const Config& config, const CacheOptions& options);

int cluster_members(const Config& config, bool json);

struct UsageOptions {
  std::int64_t seconds = std::int64_t{7} * 24 * 3600;
  std::string by = "user";
  bool cluster = false;
  bool json = false;
};
int show_usage(const Config& config, const UsageOptions& options);

struct InitOptions {
  std::string folder;
  std::vector<std::string> profiles;
  std::vector<std::string> members;
  std::string root_key;  // Empty: beside the folder.
};
int init(const InitOptions& options);

struct CaOptions {
  int days = 0;          // Of the intermediate.
  std::string root_key;  // Empty: the one in https.ca_path.
};
// Throws ConfigError if no CA can cover the sites.
std::vector<std::string> domains_to_cover(const Config& config);
int ca_init(const Config& config, const CaOptions& options);
int ca_renew(const Config& config, const CaOptions& options);

struct EnvOptions {
  std::string proxy;  // Empty: the config's first address.
  bool mirror = false;
  bool no_mirror = false;
  std::vector<std::string> command;  // To run with the variables, in place of printing them.
};
int env(const Config& config, const EnvOptions& options);
// Puts those settings in our own environment.
void set_client_variables(const Config& config, const EnvOptions& options);
// In our place. Returns only if it cannot be run.
int run_program(std::vector<std::string> command);

struct PinOptions {
  std::string name;
  std::string file;
  std::optional<std::int64_t> seconds;
  bool cluster = false;
  bool json = false;
  bool is_public = false;
};
int pin_add(const Config& config, const PinOptions& options, const EnvOptions& command);
int pin_list(const Config& config, const PinOptions& options);
int pin_show(const Config& config, const PinOptions& options);
int pin_remove(const Config& config, const PinOptions& options);
int pin_export(const Config& config, const PinOptions& options);
int pin_import(const Config& config, const PinOptions& options);

struct DoctorOptions {
  std::string proxy;
  std::string root = "/";
  unsigned peers = 128;
  bool json = false;
};
int doctor(const DoctorOptions& options);
int probe(const DoctorOptions& options);

// Runs the command that the arguments name. Returns the exit status.
int run(int argc, char** argv);

}  // namespace proxy::cli
