#include <CLI/CLI.hpp>
#include <csignal>

#include "proxy/cli/commands.hpp"
#include "proxy/server/server.hpp"
#include "proxy/tls/ca_folder.hpp"
#include "sdp/base/limits.hpp"

namespace proxy::cli {
namespace {

int serve(const ConfigSources& sources, const std::shared_ptr<const Config>& config,
          const StartOptions& options) {
  sdp::raise_soft_limits();
  hold_signals();
  log::start();
  try {
    Server(sources, config, options).run();
  } catch (...) {
    log::stop(kFailed);
    throw;
  }
  log::stop(0);
  return 0;
}

CLI::App* add_cache_command(CLI::App& app, CacheOptions& options) {
  auto* cache = app.add_subcommand("cache", "Act on a running proxy's cache")->require_subcommand(1);
  auto* list = cache->add_subcommand("ls", "List what is stored");
  list->add_option("--sort", options.sort, "The order")
      ->capture_default_str()
      ->transform(CLI::IsMember({"size", "hits", "url"}, CLI::ignore_case));
  list->add_option("--prefix", options.prefix, "Only URLs that start so")->type_name("URL");
  list->add_option("-n,--limit", options.limit, "How many; 0 for all")
      ->capture_default_str()
      ->check(CLI::NonNegativeNumber);
  auto* purge = cache->add_subcommand("purge", "Remove objects from memory and disk");
  purge->add_option("url", options.urls, "URLs as clients gave them: also a mirror's, or ones that redirect");
  purge->add_option("--prefix", options.prefix, "All URLs that start so")->type_name("URL");
  purge->add_option("--host", options.host, "All URLs of this host")->type_name("HOST[:PORT]");
  auto* fetch = cache->add_subcommand("fetch", "Bring URLs into the cache");
  fetch->add_option("url", options.urls, "The URLs");
  fetch->add_option("--from", options.from, "A file with a URL on each line; - for standard input")
      ->type_name("FILE");
  for (auto* command : {purge, fetch})
    command->add_option("-H,--header", options.headers, "Send this too, as in 'Accept: */*'")
        ->allow_extra_args(false);
  auto* verify = cache->add_subcommand("verify", "Check every byte on the disk, and drop what is damaged");
  for (auto* command : {list, purge, fetch, verify}) command->add_flag("--json", options.json, "Print JSON");
  for (auto* command : {purge, fetch})
    command->add_flag("--cluster", options.cluster, "On every member of the cluster");
  purge->add_flag("--local", options.local, "Leave the other members' copies")->excludes("--cluster");
  return cache;
}

int run_cache_command(const CLI::App& cache, const Config& config, const CacheOptions& options) {
  if (cache.got_subcommand("ls")) return cache_list(config, options);
  if (cache.got_subcommand("purge")) return cache_purge(config, options);
  if (cache.got_subcommand("fetch")) return cache_fetch(config, options);
  return cache_verify(config, options);
}

CLI::App* add_ca_command(CLI::App& app, CaOptions& options) {
  auto* ca = app.add_subcommand("ca", "Manage the CA that intercepts the hosts under [[sites]]")
                 ->require_subcommand(1);
  auto* init = ca->add_subcommand("init", "Make it in https.ca_path, with bundle.pem for clients");
  auto* renew = ca->add_subcommand("renew", "Sign it again, for the hosts that are listed now");
  renew->add_option("--root-key", options.root_key, "root.key, if it has been moved")->type_name("FILE");
  for (auto* command : {init, renew}) {
    command->add_option("--days", options.days, "How long until it must be renewed")
        ->default_val(tls::CaFolder::kIntermediateDays)
        ->check(CLI::Range(1, tls::CaFolder::kRootDays));
  }
  return ca;
}

CLI::App* add_init_command(CLI::App& app, InitOptions& options) {
  auto* init = app.add_subcommand("init", "Write a folder with all that a node needs: config, secret and CA");
  init->add_option("folder", options.folder, "It is made if it is missing")->required()->type_name("DIR");
  options.profiles = {"huggingface", "oci", "pypi", "conda", "npm"};
  init->add_option("--profile", options.profiles, "A site to cache: a profile's name, or its file")
      ->capture_default_str()
      ->type_name("NAME")
      ->allow_extra_args(false);
  init->add_option("--members", options.members, "The nodes, as in 10.0.0.1,10.0.0.2 or a DNS name for all")
      ->delimiter(',')
      ->type_name("LIST")
      ->allow_extra_args(false);
  init->add_option("--root-key", options.root_key, "Where the CA's root key goes, if not DIR-root.key")
      ->type_name("FILE");
  return init;
}

void add_mirror_flags(CLI::App& command, EnvOptions& options) {
  CLI::Option* never =
      command.add_flag("--no-mirror", options.no_mirror, "Leave the clients' own URLs as they are");
  command
      .add_flag(
          "--mirror", options.mirror,
          "Point every client at the mirror, though lock files then name it and tokens reach it unencrypted")
      ->excludes(never);
}

CLI::AsNumberWithUnit as_seconds() {
  const std::map<std::string, std::int64_t> units{
      {"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86400}, {"w", 604800}};
  return CLI::AsNumberWithUnit(units,
                               CLI::AsNumberWithUnit::Options(CLI::AsNumberWithUnit::CASE_INSENSITIVE |
                                                              CLI::AsNumberWithUnit::UNIT_REQUIRED),
                               "s|m|h|d|w");
}

CLI::App* add_pin_command(CLI::App& app, PinOptions& options, EnvOptions& environment) {
  auto* pin =
      app.add_subcommand("pin", "Keep all that a command fetches, so that it can run again with no uplink")
          ->require_subcommand(1);
  auto* add = pin->add_subcommand("add", "Run the command that follows --, and keep what it fetches");
  add_mirror_flags(*add, environment);
  auto* list = pin->add_subcommand("ls", "List the pins");
  auto* show = pin->add_subcommand("show", "List a pin's URLs, and which members lack what");
  auto* remove = pin->add_subcommand("rm", "Remove a pin, from every member that has it");
  auto* pack = pin->add_subcommand("export", "Write a pin as one archive");
  auto* unpack = pin->add_subcommand("import", "Take in such an archive");
  for (auto* command : {add, show, remove, pack})
    command->add_option("name", options.name, "The pin's")->required();
  for (auto* command : {pack, unpack})
    command->add_option("file,-o", options.file, "The archive")->required()->type_name("FILE");
  for (auto* command : {list, show}) command->add_flag("--json", options.json, "Print JSON");
  for (auto* command : {add, unpack}) {
    command
        ->add_option("--for", options.seconds,
                     command == add ? "How long to keep it, if not 30d"
                                    : "How long to keep it, if not until its own end")
        ->transform(as_seconds());
    command->add_flag("--cluster", options.cluster, "Keep a whole copy on every member");
  }
  unpack->add_option("--name", options.name, "In place of its own");
  unpack->add_flag("--public", options.is_public, "Let anyone read it, even what a credential fetched");
  return pin;
}

int run_pin_command(const CLI::App& pin, const Config& config, const PinOptions& options,
                    const EnvOptions& environment) {
  if (pin.got_subcommand("add")) return pin_add(config, options, environment);
  if (pin.got_subcommand("ls")) return pin_list(config, options);
  if (pin.got_subcommand("show")) return pin_show(config, options);
  if (pin.got_subcommand("rm")) return pin_remove(config, options);
  return pin.got_subcommand("export") ? pin_export(config, options) : pin_import(config, options);
}

CLI::App* add_usage_command(CLI::App& app, UsageOptions& options) {
  auto* usage = app.add_subcommand("usage", "Say who downloaded how much, and what the origins sent");
  usage
      ->add_option("--since", options.seconds,
                   "How far back, if not 7d; in whole days of UTC, today included")
      ->transform(as_seconds());
  usage->add_option("--by", options.by, "The rows")
      ->capture_default_str()
      ->transform(CLI::IsMember({"user", "site"}, CLI::ignore_case));
  usage->add_flag("--cluster", options.cluster, "Add up all the members");
  usage->add_flag("--json", options.json, "Print JSON");
  return usage;
}

CLI::App* add_env_command(CLI::App& app, EnvOptions& options) {
  auto* env =
      app.add_subcommand("env", "Print the settings that point clients at this proxy, for a shell to eval");
  env->footer("With -- PROGRAM [ARGUMENT...] at the end, runs that with them.");
  env->add_option("--proxy", options.proxy, "The proxy as clients reach it")->type_name("URL");
  add_mirror_flags(*env, options);
  return env;
}

int parse_and_run(int argc, char** argv) {
  CLI::App app(
      "An HTTP forward proxy that clients reach over SDP on RDMA, shared memory or TCP.\n"
      "With no subcommand it runs in the foreground; SIGHUP reloads, SIGTERM drains and SIGUSR2 starts a "
      "successor.",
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
  StartOptions start{.command = {argv, argv + argc}};
  app.add_flag("--takeover", start.takeover,
               "Replace the proxy that listens at the same address, losing no request");

  const auto* check_command =
      app.add_subcommand("check", "Validate the config; print it and its worst-case memory");

  std::string squid_conf;
  auto* import_command = app.add_subcommand(
      "import-squid", "Print our config for a squid.conf, and list what it could not carry over");
  import_command->add_option("file", squid_conf, "The squid.conf")->required()->type_name("FILE");

  AdminOptions admin;
  auto* connections_command =
      app.add_subcommand("connections", "List a running proxy's connections and their requests");
  connections_command->add_option("-n,--limit", admin.limit, "How many; 0 for all")
      ->capture_default_str()
      ->check(CLI::NonNegativeNumber);
  connections_command->add_flag("--json", admin.json, "Print JSON");
  connections_command->add_option("--sort", admin.sort, "The order")
      ->capture_default_str()
      ->transform(CLI::IsMember({"memory", "rate", "sent", "requests", "age"}, CLI::ignore_case));
  auto* watch =
      connections_command->add_flag("-w,--watch", admin.watch, "Show the running requests again each second");
  connections_command->add_option("--end", admin.end, "Reset the connection with this id")
      ->type_name("ID")
      ->excludes(watch);
  auto* health_command = app.add_subcommand("health", "Exit 0 if a running proxy is ready");
  for (auto* command : {connections_command, health_command}) {
    command->add_option("--admin", admin.address, "Its admin port, if not the config's")
        ->type_name("HOST:PORT");
  }

  CacheOptions cache;
  const auto* cache_command = add_cache_command(app, cache);

  auto* cluster_command =
      app.add_subcommand("cluster", "List the members, with their transport, health and bytes");
  cluster_command->add_flag("--json", admin.json, "Print JSON");

  InitOptions setup;
  const auto* init_command = add_init_command(app, setup);
  CaOptions ca;
  const auto* ca_command = add_ca_command(app, ca);
  EnvOptions environment;
  const auto* env_command = add_env_command(app, environment);

  UsageOptions span;
  const auto* usage_command = add_usage_command(app, span);
  PinOptions pin;
  const auto* pin_command = add_pin_command(app, pin, environment);

  DoctorOptions examination;
  auto* doctor_command = app.add_subcommand("doctor", "Say whether this host can do SDP, and how to fix it");
  doctor_command->add_option("proxy", examination.proxy, "Instead, try each transport to a running proxy")
      ->type_name("HOST:PORT");
  doctor_command->add_flag("--json", examination.json, "Print JSON");
  doctor_command->add_option("--peers", examination.peers, "Peers to price IPoIB connected mode for")
      ->capture_default_str();
  doctor_command->add_option("--root", examination.root, "Read sys/, dev/ and proc/ under this folder")
      ->check(CLI::ExistingDirectory);

  // After `env` or `pin add`, all that follows "--" is a program's, whatever it looks like.
  char** const end = argv + argc;
  char** const own_end = std::find(
      std::find_if(argv, end, [](Bytes word) { return word == "env" || word == "add"; }), end, Bytes("--"));
  environment.command.assign(own_end == end ? end : own_end + 1, end);
  try {
    app.parse(static_cast<int>(own_end - argv), argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadUsage;
  }
  if (!app.get_subcommands().empty()) hold_reloads(false);
  if (admin.watch && connections_command->count("--sort") == 0) admin.sort = "rate";
  if (*doctor_command) return examination.proxy.empty() ? doctor(examination) : probe(examination);
  if (*init_command) return init(setup);
  if (*import_command) return import_squid(squid_conf);
  // The other commands are for users too, who may not read the cluster's secret.
  if (!app.get_subcommands().empty() && !*check_command) sources.overrides.emplace_back("cluster.members=[]");
  const auto config = load_config(sources);
  if (*cluster_command) return cluster_members(*config, admin.json);
  if (*check_command) return check(*config);
  if (*connections_command) return connections(*config, admin);
  if (*health_command) return health(*config, admin);
  if (*cache_command) return run_cache_command(*cache_command, *config, cache);
  if (*ca_command) return ca_command->got_subcommand("init") ? ca_init(*config, ca) : ca_renew(*config, ca);
  if (*usage_command) return show_usage(*config, span);
  if (*pin_command) return run_pin_command(*pin_command, *config, pin, environment);
  if (*env_command) return env(*config, environment);
  return serve(sources, config, start);
}

}  // namespace

int run(int argc, char** argv) {
  hold_reloads();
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
