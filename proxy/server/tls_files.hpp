// The certificates and keys that the config names. Only the proxy itself and `sdproxy check` read them, so
// the other commands need no right to.
#pragma once

#include "proxy/config/config.hpp"
#include "proxy/tls/authority.hpp"
#include "proxy/tls/trust.hpp"

namespace proxy {

struct TlsFiles {
  // Throws ConfigError.
  static TlsFiles load(const Config& config);

  tls::TrustPtr trust;
  tls::AuthorityPtr authority;  // Null if nothing is intercepted.
  std::vector<std::string> warnings;
};

}  // namespace proxy
