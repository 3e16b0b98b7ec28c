// Where this host keeps the certificates of public authorities.
#pragma once

#include "proxy/tls/openssl.hpp"

namespace proxy::tls {

std::filesystem::path system_roots_file();
void trust_system_roots(SSL_CTX& context);

}  // namespace proxy::tls
