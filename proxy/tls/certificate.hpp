// Makes certificates that the strictest clients accept, and reads their name constraints.
#pragma once

#include <ctime>

#include "proxy/tls/openssl.hpp"

namespace proxy::tls {

inline constexpr std::time_t kDaySeconds = std::time_t{24} * 3600;

struct Issuer {
  X509* certificate;  // Null for a root, which is its own.
  EVP_PKEY* key;
};

// These three throw std::runtime_error.
Key new_key();
// It can vouch only for `domains`, which may be IPv4 addresses too, and for the names below them.
Certificate issue_ca(EVP_PKEY* key, const Issuer& issuer, const std::vector<std::string>& domains, int days);
Certificate issue_for_host(EVP_PKEY* key, const Issuer& issuer, const std::string& host, int days);

std::vector<std::string> permitted_names(const X509* ca);
bool is_permitted(const std::vector<std::string>& permitted, Bytes host);
std::time_t expiry_of(const X509* certificate);

}  // namespace proxy::tls
