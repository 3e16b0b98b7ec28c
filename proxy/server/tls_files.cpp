#include "proxy/server/tls_files.hpp"

namespace proxy {

TlsFiles TlsFiles::load(const Config& config) {
  TlsFiles files;
  try {
    files.trust = tls::load_trust(config.https.trust_file);
  } catch (const std::runtime_error& error) {
    throw ConfigError(std::string("https.trust_file: ") + error.what());
  }
  return files;
}

}  // namespace proxy
