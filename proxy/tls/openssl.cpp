#include "proxy/tls/openssl.hpp"

#include <openssl/err.h>
#include <openssl/pem.h>

#include <boost/algorithm/string/replace.hpp>
#include <cstring>
#include <fstream>

#include "proxy/http/text.hpp"

namespace proxy::tls {
namespace {

constexpr std::size_t kPemBytesMax = std::size_t{16} << 20;

// OpenSSL passes over a block that is indented, or that follows a byte order mark in joined files.
Owned<BIO, BIO_free> read_tidily(const std::filesystem::path& file) {
  std::ifstream stream(file, std::ios::binary);
  std::string text;
  for (std::array<char, 65536> block{}; stream && text.size() <= kPemBytesMax;)
    text.append(block.data(), stream.read(block.data(), block.size()).gcount());
  if (text.size() > kPemBytesMax)
    throw std::runtime_error(file.string() + ": the file is larger than 16 MiB");
  if (!stream.eof() || stream.bad()) throw std::runtime_error(file.string() + ": " + std::strerror(errno));
  boost::replace_all(text, "\xEF\xBB\xBF", "");
  std::ranges::replace(text, '\r', '\n');
  Owned<BIO, BIO_free> tidy(BIO_new(BIO_s_mem()));
  for (Bytes rest = text; !rest.empty();) {
    const std::string line = http::join(http::trim(http::take_until(rest, '\n')), "\n");
    if (line.size() > 1) BIO_puts(tidy.get(), line.c_str());
  }
  return tidy;
}

int no_passphrase(char* /*into*/, int /*size*/, int /*writing*/, void* /*argument*/) { return -1; }

}  // namespace

std::string take_error() {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "the connection ended";
}

void require(bool succeeded, Bytes what) {
  if (!succeeded) throw std::runtime_error(http::join(what, ": ", take_error()));
}

SslContext new_context(const SSL_METHOD* method) {
  SslContext context(SSL_CTX_new(method));
  require(context != nullptr, "cannot set up TLS");
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  // Many peers close without an alert. HTTP's own framing shows a cut, and a body without any is not stored.
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_mode(context.get(), SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_ciphersuites(context.get(),
                           "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256");
  return context;
}

std::vector<Certificate> read_certificates(const std::filesystem::path& file) {
  const auto pem = read_tidily(file);
  std::vector<Certificate> certificates;
  ERR_clear_error();
  while (X509* next = PEM_read_bio_X509_AUX(pem.get(), nullptr, no_passphrase, nullptr))
    certificates.emplace_back(next);
  require(ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE,
          http::join(file.string(), ": certificate ", certificates.size() + 1, " cannot be read"));
  ERR_clear_error();
  if (certificates.empty())
    throw std::runtime_error(file.string() + ": the file has no certificate in PEM form");
  return certificates;
}

Key read_key(const std::filesystem::path& file) {
  Key key(PEM_read_bio_PrivateKey(read_tidily(file).get(), nullptr, no_passphrase, nullptr));
  require(key != nullptr, file.string() + ": the file has no key in PEM form without a passphrase");
  return key;
}

}  // namespace proxy::tls
