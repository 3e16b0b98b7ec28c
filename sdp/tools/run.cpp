// sdp-run: starts a program under libsdp.so.
#include <fmt/format.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cstring>
#include <filesystem>

#include "sdp/tools/obstacle.hpp"

namespace {

namespace fs = std::filesystem;

fs::path find_library() {
  const fs::path programs = fs::read_symlink("/proc/self/exe").parent_path();
  for (const char* folder : {SDP_LIBRARY_FROM_PROGRAMS, "../lib"}) {
    if (const fs::path library = programs / folder / "libsdp.so"; fs::exists(library))
      return fs::canonical(library);
  }
  throw std::runtime_error(fmt::format("libsdp.so is not in {}",
                                       (programs / SDP_LIBRARY_FROM_PROGRAMS).lexically_normal().string()));
}

int run(int argc, char** argv) {
  CLI::App app(
      "Runs PROGRAM [ARGUMENT...] under libsdp.so, so that its TCP connections use SDP where they can.",
      "sdp-run");
  app.prefix_command()->set_version_flag("--version", "sdp-run " SDPROXY_VERSION);
  std::string proxy;
  std::string config;
  std::string transport;
  bool verbose = false;
  bool strict = false;
  auto* proxy_option =
      app.add_option("--proxy", proxy, "Also set http_proxy and https_proxy")->type_name("URL");
  app.add_option("--config", config, "And all that `sdproxy env` prints for this config of the proxy's")
      ->type_name("FILE")
      ->needs(proxy_option);
  app.add_option("--transport", transport, "Use only this fabric")->check(CLI::IsMember({"verbs", "local"}));
  app.add_flag("--strict", strict, "Fail rather than fall back to TCP");
  app.add_flag("-v,--verbose", verbose, "Tell which transport each connection takes");
  // Everything after "--" is the program's, whatever it looks like.
  const int own_count = static_cast<int>(
      std::find_if(argv, argv + argc, [](const char* word) { return std::strcmp(word, "--") == 0; }) - argv);
  try {
    app.parse(own_count, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  char** command = argv + own_count - app.remaining().size();
  if (app.remaining().empty() && own_count < argc) ++command;
  if (*command == nullptr || (**command == '-' && !app.remaining().empty())) {
    fmt::print(stderr, "sdp-run: {}\n{}",
               *command == nullptr ? "which program?" : fmt::format("unknown option {}", *command),
               app.help());
    return 2;
  }

  const std::string library = find_library();
  if (library.find_first_of(" :") != std::string::npos)
    throw std::runtime_error("LD_PRELOAD cannot name a path with a space or colon: " + library);
  const char* earlier = std::getenv("LD_PRELOAD");
  setenv("LD_PRELOAD", (earlier != nullptr && *earlier != '\0' ? library + ":" + earlier : library).c_str(),
         1);
  if (verbose) setenv("LIBSDP_LOG_LEVEL", "7", 1);
  if (strict) setenv("SIMPLE_LIBSDP", "1", 1);
  if (!transport.empty()) setenv("LIBSDP_TRANSPORT", transport.c_str(), 1);
  if (!proxy.empty()) {
    if (proxy.find("://") == std::string::npos) proxy.insert(0, "http://");
    for (const char* name : {"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"})
      setenv(name, proxy.c_str(), 1);
  }
  if (const std::string reason = sdp::obstacle_to_preload(*command); !reason.empty()) {
    fmt::print(stderr,
               "sdp-run: {}: {} {}; it {} use TCP. A local sdproxy with an sdp:// parent can carry it.\n",
               strict ? "not run" : "warning", *command, reason, strict ? "would" : "will");
    if (strict) return 126;
  }
  std::vector<std::string> through_env;
  std::vector<char*> arguments;
  if (!config.empty()) {
    const fs::path beside_us = fs::read_symlink("/proc/self/exe").replace_filename("sdproxy");
    through_env = {fs::exists(beside_us) ? beside_us.string() : "sdproxy",
                   "--config",
                   config,
                   "env",
                   "--proxy",
                   proxy,
                   "--"};
    for (std::string& word : through_env) arguments.push_back(word.data());
    arguments.insert(arguments.end(), command, argv + argc + 1);
    command = arguments.data();
  }
  execvp(*command, command);
  const int cause = errno;
  fmt::print(stderr, "sdp-run: cannot run {}: {}\n", *command, std::strerror(cause));
  return cause == ENOENT ? 127 : 126;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "sdp-run: %s\n", error.what());
    return 125;
  }
}
