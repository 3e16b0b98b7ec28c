#include "proxy/cli/pinned_command.hpp"

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "proxy/disk/record.hpp"

namespace proxy::cli {
namespace {

std::string variable(const char* name, const std::string& otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

void set(const char* name, const std::string& value) { setenv(name, value.c_str(), 1); }

void hide_caches(const std::filesystem::path& empty) {
  const std::string hub_home =
      variable("HF_HOME", variable("XDG_CACHE_HOME", variable("HOME", "") + "/.cache") + "/huggingface");
  set("HF_TOKEN_PATH", variable("HF_TOKEN_PATH", hub_home + "/token"));
  for (const char* name :
       {"HF_HOME", "HF_HUB_CACHE", "HF_XET_CACHE", "HF_DATASETS_CACHE", "PIP_CACHE_DIR", "UV_CACHE_DIR",
        "CONDA_PKGS_DIRS", "npm_config_cache", "APPTAINER_CACHEDIR", "SINGULARITY_CACHEDIR"})
    set(name, empty / name);
  // These calls go to other hosts, and are no part of a job.
  for (const char* name : {"HF_HUB_DISABLE_TELEMETRY", "HF_HUB_DISABLE_UPDATE_CHECK"}) set(name, "1");
}

// A mirror's URLs keep the proxy's usual port, since a lock file may get them, and are reached through this
// one.
void send_all_through(const std::string& port, const std::string& usual) {
  const auto login_end = usual.rfind('@');
  const std::string url =
      (login_end != std::string::npos ? usual.substr(0, login_end + 1) : "http://") + port;
  for (const char* name : {"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY", "npm_config_proxy",
                           "npm_config_https_proxy"})
    set(name, url);
  for (const char* name : {"no_proxy", "NO_PROXY", "all_proxy", "ALL_PROXY", "npm_config_noproxy"})
    unsetenv(name);
}

}  // namespace

PinnedCommand::PinnedCommand(const Config& config, const EnvOptions& options, const std::string& port) {
  const std::string usual =
      config.access.has_password_file ? variable("https_proxy", variable("http_proxy", "")) : "";
  set_client_variables(config, options);
  send_all_through(port, usual);
  std::string folder = std::filesystem::temp_directory_path() / "sdproxy-pin-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) disk::fail("make " + folder);
  hide_caches(caches_ = folder);
  fmt::print(stderr,
             "sdproxy: hf, pip, uv, conda, npm and Apptainer get empty caches in {}, for this run only. What "
             "the command has "
             "installed or downloaded before, it may not ask for, and the pin would lack that.\n",
             folder);
  process_ = fork();
  if (process_ == 0) _exit(run_program(options.command));
  if (process_ < 0) disk::fail("start the command");
  // The command gets these too, and we clean up after it.
  for (const int number : {SIGINT, SIGQUIT}) std::signal(number, SIG_IGN);
}

PinnedCommand::~PinnedCommand() {
  if (!failure_ && kill(process_, SIGTERM) == 0) waitpid(process_, nullptr, 0);
  std::error_code stays;
  std::filesystem::remove_all(caches_, stays);
  for (const int number : {SIGINT, SIGQUIT}) std::signal(number, SIG_DFL);
}

const std::optional<std::string>& PinnedCommand::failure() {
  int status = 0;
  if (failure_ || waitpid(process_, &status, WNOHANG) != process_) return failure_;
  failure_ = status == 0         ? ""
             : WIFEXITED(status) ? fmt::format("the command failed with status {}", WEXITSTATUS(status))
                                 : fmt::format("the command was ended by signal {}", WTERMSIG(status));
  return failure_;
}

}  // namespace proxy::cli
