// Ownership and errors for OpenSSL's C interface.
#pragma once

#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <filesystem>
#include <memory>
#include <vector>

#include "proxy/common.hpp"

namespace proxy::tls {

template <auto free_function>
struct FreeWith {
  void operator()(auto* object) const { free_function(object); }
};
template <class T, auto free_function>
using Owned = std::unique_ptr<T, FreeWith<free_function>>;

using Certificate = Owned<X509, X509_free>;
using Key = Owned<EVP_PKEY, EVP_PKEY_free>;
using SslContext = Owned<SSL_CTX, SSL_CTX_free>;

// The reason for this thread's last failure, which is then forgotten.
std::string take_error();
// Throws std::runtime_error if a call has failed.
void require(bool succeeded, Bytes what);

// For both ends of a connection.
SslContext new_context(const SSL_METHOD* method);

// These throw std::runtime_error, which names the file. There is at least one certificate.
std::vector<Certificate> read_certificates(const std::filesystem::path& file);
Key read_key(const std::filesystem::path& file);

}  // namespace proxy::tls
