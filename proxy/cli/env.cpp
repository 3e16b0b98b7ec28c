// The settings that point clients at this proxy.
#include <fmt/ranges.h>
#include <unistd.h>

#include <boost/algorithm/string/replace.hpp>
#include <boost/asio/ip/host_name.hpp>
#include <csignal>
#include <cstring>

#include "proxy/cli/commands.hpp"
#include "proxy/http/text.hpp"
#include "proxy/sites/links.hpp"
#include "proxy/tls/ca_folder.hpp"
#include "sdp/base/proxy_variables.hpp"

namespace proxy::cli {
namespace {

struct Settings {
  sdp::Variables variables;
  std::vector<std::string> advice;  // For programs that take no variable.
  std::vector<std::string> warnings;
};

std::string own_url(const Config& config) {
  const ListenSpec& listener = config.server.listen.front();
  const bool is_specific = listener.interface.empty() && !listener.address.is_wildcard();
  return "http://" + (is_specific ? listener.address.text()
                                  : http::join(boost::asio::ip::host_name(), ":", listener.address.port));
}

void add_trust(const tls::CaFolder& ca, Settings& settings) {
  // Variables that named it would fail every HTTPS request, and not only those for listed hosts.
  if (::access(ca.bundle().c_str(), R_OK) != 0) {
    settings.warnings.push_back(
        fmt::format("cannot read {}: {}. Clients will not trust the proxy for listed hosts; copy that file "
                    "here from the proxy's host",
                    ca.bundle().string(), std::strerror(errno)));
    return;
  }
  // Not AWS_CA_BUNDLE, with which rclone does not start. Amazon's own clients read the others too.
  for (const char* name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT",
                           "CONDA_SSL_VERIFY", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "npm_config_cafile"})
    settings.variables.emplace_back(name, ca.bundle());
  settings.advice.push_back("  and once: keytool -importcert -cacerts -alias sdproxy -file " +
                            ca.root().string());
  settings.advice.push_back(fmt::format(R"(apt: Acquire::https::CaInfo "{}";)", ca.bundle().string()));
}

// The user has pointed the client somewhere else, such as at a hub of their own.
bool is_users_choice(const std::string& name, const sites::Site& site) {
  const char* set = std::getenv(name.c_str());
  const Bytes value = http::trim(set != nullptr ? set : "", "/");
  return !value.empty() && value != "https://" + site.main_authority &&
         value.find(sites::kMirrorPath) == Bytes::npos;
}

// False if the site's clients are left to call it by its own name.
bool add_mirror(const sites::Site& site, const http::Url& proxy, bool even_with_traces, Settings& settings) {
  const auto filled_in = [&](std::string text) {
    boost::replace_all(text, "{mirror}",
                       http::join("http://", proxy.authority, sites::kMirrorPath, site.main_authority));
    boost::replace_all(text, "{proxy}", proxy.authority);
    boost::replace_all(text, "{host}", site.main_authority);
    return text;
  };
  std::map<std::string, std::string> variables = site.traceless_variables;
  if (even_with_traces) {
    variables.insert(site.variables.begin(), site.variables.end());
  } else {
    std::erase_if(variables, [&site](const auto& one) { return is_users_choice(one.first, site); });
  }
  for (const auto& [name, value] : variables) {
    const bool is_taken =
        std::ranges::count(settings.variables, name, &sdp::Variables::value_type::first) > 0;
    if (!is_taken) settings.variables.emplace_back(name, filled_in(value));
  }
  for (const std::string& line : site.advice) settings.advice.push_back(filled_in(line));
  return !variables.empty();
}

Settings settings_for(const Config& config, const EnvOptions& options) {
  std::string url = options.proxy.empty() ? own_url(config) : options.proxy;
  if (url.find("://") == std::string::npos) url.insert(0, "http://");
  const auto at = url.rfind('@');
  http::Url proxy;
  if (proxy.parse_absolute(at == std::string::npos ? url : "http://" + url.substr(at + 1)) || proxy.secure)
    throw ConfigError("the proxy's address must be like http://HOST:PORT; give it with --proxy");

  Settings settings;
  settings.advice.emplace_back("curl, git, pip, uv, conda, npm and hf need only the variables above.");
  settings.advice.push_back(fmt::format(
      R"(apt, in /etc/apt/apt.conf.d/80sdproxy, since sudo drops them: Acquire::http::Proxy "http://{}";)",
      proxy.authority));
  settings.advice.push_back(fmt::format(
      "Java: -Dhttp.proxyHost={0} -Dhttp.proxyPort={1} -Dhttps.proxyHost={0} -Dhttps.proxyPort={1}",
      proxy.host, proxy.port));
  if (!config.https.ca_path.empty()) add_trust({config.https.ca_path}, settings);

  // Tokens reach the mirror unencrypted.
  const bool is_here = sdp::is_this_host(std::string(proxy.host));
  const bool may_mirror = options.mirror || (is_here && !options.no_mirror);
  std::vector<Bytes> unmirrored;
  for (const sites::Site& site : config.sites) {
    if (!may_mirror || !add_mirror(site, proxy, options.mirror, settings))
      unmirrored.emplace_back(site.main_authority);
  }
  if (!unmirrored.empty() && config.https.ca_path.empty() && !options.mirror) {
    settings.warnings.push_back(
        fmt::format("a CA is needed to cache HTTPS from {}: set https.ca_path and run `sdproxy ca init`",
                    fmt::join(unmirrored, ", ")));
  }
  // Clients send a proxy's password only to a proxy, so with passwords the mirror must be reached through it.
  std::vector<std::string> direct;
  if (unmirrored.size() < config.sites.size() && !config.access.has_password_file)
    direct.emplace_back(proxy.host);
  const sdp::Variables first = sdp::proxy_variables(url, is_here, direct);
  settings.variables.insert(settings.variables.begin(), first.begin(), first.end());
  return settings;
}

Settings settings_with_warnings(const Config& config, const EnvOptions& options) {
  Settings settings = settings_for(config, options);
  for (const std::string& warning : settings.warnings) fmt::print(stderr, "sdproxy: {}\n", warning);
  return settings;
}

}  // namespace

void set_client_variables(const Config& config, const EnvOptions& options) {
  for (const auto& [name, value] : settings_with_warnings(config, options).variables)
    setenv(name.c_str(), value.c_str(), 1);
}

int run_program(std::vector<std::string> command) {
  for (const int ignored_by_us : {SIGPIPE, SIGXFSZ}) std::signal(ignored_by_us, SIG_DFL);
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  execvp(arguments.front(), arguments.data());
  const int cause = errno;
  fmt::print(stderr, "sdproxy: cannot run {}: {}\n", command.front(), std::strerror(cause));
  return cause == ENOENT ? 127 : 126;
}

int env(const Config& config, const EnvOptions& options) {
  if (!options.command.empty()) {
    set_client_variables(config, options);
    return run_program(options.command);
  }
  const Settings settings = settings_with_warnings(config, options);
  for (const auto& [name, value] : settings.variables)
    fmt::print("export {}='{}'\n", name, boost::replace_all_copy(value, "'", R"('\'')"));
  for (const std::string& line : settings.advice)
    fmt::print("# {}\n", boost::replace_all_copy(line, "\n", " "));
  return 0;
}

}  // namespace proxy::cli
