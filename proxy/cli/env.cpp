// The settings that point clients at this proxy.
#include <fmt/format.h>
#include <unistd.h>

#include <boost/algorithm/string/replace.hpp>
#include <boost/asio/ip/host_name.hpp>
#include <csignal>
#include <cstring>

#include "proxy/cli/commands.hpp"
#include "proxy/http/text.hpp"
#include "proxy/sites/links.hpp"
#include "proxy/tls/ca_folder.hpp"

namespace proxy::cli {
namespace {

struct Settings {
  std::vector<std::pair<std::string, std::string>> variables;
  std::vector<std::string> advice;  // For programs that take no variable.
};

std::string own_url(const Config& config) {
  const ListenSpec& listener = config.server.listen.front();
  const bool is_specific = listener.interface.empty() && !listener.address.is_wildcard();
  return "http://" + (is_specific ? listener.address.text()
                                  : http::join(boost::asio::ip::host_name(), ":", listener.address.port));
}

void add_trust(const tls::CaFolder& ca, Settings& settings) {
  for (const char* name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT",
                           "CONDA_SSL_VERIFY", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "AWS_CA_BUNDLE"})
    settings.variables.emplace_back(name, ca.bundle());
  settings.advice.push_back("  and once: keytool -importcert -cacerts -alias sdproxy -file " +
                            ca.root().string());
  settings.advice.push_back(fmt::format(R"(apt: Acquire::https::CaInfo "{}";)", ca.bundle().string()));
}

void add_mirror(const sites::Site& site, const http::Url& proxy, Settings& settings) {
  const auto filled_in = [&](std::string text) {
    boost::replace_all(text, "{mirror}",
                       http::join("http://", proxy.authority, sites::kMirrorPath, site.main_authority));
    boost::replace_all(text, "{proxy}", proxy.authority);
    boost::replace_all(text, "{host}", site.main_authority);
    return text;
  };
  for (const auto& [name, value] : site.variables) {
    const bool is_taken =
        std::ranges::count(settings.variables, name, &std::pair<std::string, std::string>::first) > 0;
    if (!is_taken) settings.variables.emplace_back(name, filled_in(value));
  }
  for (const std::string& line : site.advice) settings.advice.push_back(filled_in(line));
}

Settings settings_for(const Config& config, const EnvOptions& options) {
  std::string url = options.proxy.empty() ? own_url(config) : options.proxy;
  if (url.find("://") == std::string::npos) url.insert(0, "http://");
  const auto at = url.rfind('@');
  http::Url proxy;
  if (proxy.parse_absolute(at == std::string::npos ? url : "http://" + url.substr(at + 1)) || proxy.secure)
    throw ConfigError("the proxy's address must be like http://HOST:PORT; give it with --proxy");

  Settings settings;
  for (const char* name : {"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"})
    settings.variables.emplace_back(name, url);
  settings.advice.emplace_back("curl, git, pip, uv, conda, npm and hf need only the variables above.");
  settings.advice.push_back(fmt::format(
      "Java: -Dhttp.proxyHost={0} -Dhttp.proxyPort={1} -Dhttps.proxyHost={0} -Dhttps.proxyPort={1}",
      proxy.host, proxy.port));
  if (!config.https.ca_path.empty()) add_trust({config.https.ca_path}, settings);
  if (options.no_mirror) return settings;
  const std::size_t count_before = settings.variables.size();
  for (const sites::Site& site : config.sites) add_mirror(site, proxy, settings);
  // Clients send a proxy's password only to a proxy, so with passwords the mirror must be reached through it.
  if (settings.variables.size() > count_before && !config.access.has_password_file) {
    for (const char* name : {"no_proxy", "NO_PROXY"}) {
      const char* earlier = std::getenv(name);
      const Bytes hosts = earlier != nullptr ? earlier : "";
      const bool is_listed = http::list_contains(hosts, proxy.host);
      settings.variables.emplace_back(
          name, http::join(hosts, hosts.empty() || is_listed ? "" : ",", is_listed ? "" : proxy.host));
    }
  }
  return settings;
}

int run_with(const Settings& settings, std::vector<std::string> command) {
  for (const auto& [name, value] : settings.variables) setenv(name.c_str(), value.c_str(), 1);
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

}  // namespace

int env(const Config& config, const EnvOptions& options) {
  const Settings settings = settings_for(config, options);
  if (!options.command.empty()) return run_with(settings, options.command);
  for (const auto& [name, value] : settings.variables)
    fmt::print("export {}='{}'\n", name, boost::replace_all_copy(value, "'", R"('\'')"));
  for (const std::string& line : settings.advice)
    fmt::print("# {}\n", boost::replace_all_copy(line, "\n", " "));
  return 0;
}

}  // namespace proxy::cli
