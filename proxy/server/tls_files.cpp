#include "proxy/server/tls_files.hpp"

#include "proxy/http/date.hpp"
#include "proxy/http/text.hpp"

namespace proxy {
namespace {

std::vector<std::string> warnings_about(const tls::Authority& authority, const Config& config) {
  constexpr std::time_t kNoticeSeconds = std::time_t{30} * 24 * 3600;
  constexpr Bytes kRemedy = "; run `sdproxy ca renew`, then reload";
  std::vector<std::string> warnings;
  if (const std::time_t expiry = tls::expiry_of(authority); expiry < std::time(nullptr) + kNoticeSeconds)
    warnings.push_back(http::join("the CA intercepts nothing after ", http::format_date(expiry), kRemedy));
  for (const std::string& domain : sites::domains_of(config.sites)) {
    if (!tls::covers(authority, domain))
      warnings.push_back(
          http::join("the CA does not cover ", domain, ", so a CONNECT to it is tunnelled", kRemedy));
  }
  return warnings;
}

}  // namespace

TlsFiles TlsFiles::load(const Config& config) {
  TlsFiles files;
  try {
    files.trust = tls::load_trust(config.https.trust_file);
  } catch (const std::runtime_error& error) {
    throw ConfigError(std::string("https.trust_file: ") + error.what());
  }
  if (config.https.ca_path.empty()) return files;
  try {
    files.authority = tls::load_authority(config.https.ca_path);
  } catch (const std::runtime_error& error) {
    throw ConfigError(std::string("https.ca_path: ") + error.what());
  }
  files.warnings = warnings_about(*files.authority, config);
  return files;
}

}  // namespace proxy
