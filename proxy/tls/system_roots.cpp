#include "proxy/tls/system_roots.hpp"

#include <unistd.h>

namespace proxy::tls {

#ifdef SDPROXY_PORTABLE

// The bundled OpenSSL's own paths are those of the machine that built it. Here anybody might make them, so
// neither its config file nor its roots may be read.
[[maybe_unused]] const int kWithoutConfigFile = OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, nullptr);

std::filesystem::path system_roots_file() {
  if (const char* named = std::getenv("SSL_CERT_FILE")) return named;
  // Red Hat's, SUSE's and Debian's.
  for (const char* file : {"/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"}) {
    if (::access(file, R_OK) == 0) return file;
  }
  return "/etc/ssl/certs/ca-certificates.crt";
}

void trust_system_roots(SSL_CTX& context) {
  SSL_CTX_load_verify_file(&context, system_roots_file().c_str());
  if (const char* folder = std::getenv("SSL_CERT_DIR")) SSL_CTX_load_verify_dir(&context, folder);
  take_error();  // A host may have none, and trust only https.trust_file.
}

#else

std::filesystem::path system_roots_file() { return X509_get_default_cert_file(); }

void trust_system_roots(SSL_CTX& context) { SSL_CTX_set_default_verify_paths(&context); }

#endif

}  // namespace proxy::tls
