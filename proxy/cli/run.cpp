#include <CLI/CLI.hpp>
#include <csignal>

#include "proxy/cli/commands.hpp"
#include "proxy/server/server.hpp"
#include "sdp/base/limits.hpp"

namespace proxy::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kBadUsage = 2;

int serve(const ConfigSources& sources, const std::shared_ptr<const Config>& config) {
  sdp::raise_soft_limits();
  hold_signals();
  log::start();
  const std::shared_ptr<void> flush_log(nullptr, [](void*) { log::stop(); });
  Server(sources, config).run();
  return 0;
}

int parse_and_run(int argc, char** argv) {
  CLI::App app(
      "An HTTP forward proxy that clients reach over SDP on RDMA, shared memory or TCP.\n"
      "With no subcommand it runs in the foreground; SIGHUP reloads and SIGTERM drains.",
      "sdproxy");
  app.fallthrough()->require_subcommand(0, 1);
  app.set_version_flag("--version", "sdproxy " SDPROXY_VERSION);
  ConfigSources sources;
  app.add_option("-c,--config", sources.file, "TOML config file")
      ->envname("SDPROXY_CONFIG")
      ->type_name("FILE");
  app.add_option("--set", sources.overrides, "Override one key, as in --set sdp.ring_max=64")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);

  const auto* check_command =
      app.add_subcommand("check", "Validate the config; print it and its worst-case memory");

  AdminOptions admin;
  auto* connections_command =
      app.add_subcommand("connections", "List a running proxy's connections, heaviest first");
  connections_command->add_option("-n,--limit", admin.limit, "How many; 0 for all")
      ->capture_default_str()
      ->check(CLI::NonNegativeNumber);
  connections_command->add_flag("--json", admin.json, "Print JSON");
  auto* health_command = app.add_subcommand("health", "Exit 0 if a running proxy is ready");
  for (auto* command : {connections_command, health_command}) {
    command->add_option("--admin", admin.address, "Its admin port, if not the config's")
        ->type_name("HOST:PORT");
  }

  DoctorOptions examination;
  auto* doctor_command = app.add_subcommand("doctor", "Say whether this host can do SDP, and how to fix it");
  doctor_command->add_option("proxy", examination.proxy, "Instead, try each transport to a running proxy")
      ->type_name("HOST:PORT");
  doctor_command->add_flag("--json", examination.json, "Print JSON");
  doctor_command->add_option("--peers", examination.peers, "Peers to price IPoIB connected mode for")
      ->capture_default_str();
  doctor_command->add_option("--root", examination.root, "Read sys/, dev/ and proc/ under this folder")
      ->check(CLI::ExistingDirectory);

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadUsage;
  }
  if (*doctor_command) return examination.proxy.empty() ? doctor(examination) : probe(examination);
  const auto config = load_config(sources);
  if (*check_command) return check(*config);
  if (*connections_command) return connections(*config, admin);
  if (*health_command) return health(*config, admin);
  return serve(sources, config);
}

}  // namespace

int run(int argc, char** argv) {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    return parse_and_run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "sdproxy: %s\n", error.what());
    return dynamic_cast<const ConfigError*>(&error) != nullptr ? kBadUsage : kFailed;
  }
}

}  // namespace proxy::cli
