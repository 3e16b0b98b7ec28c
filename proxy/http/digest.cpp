#include "proxy/http/digest.hpp"

#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <openssl/sha.h>

#include <boost/algorithm/hex.hpp>

#include "sdp/base/invariant.hpp"

namespace proxy::http {
namespace {

const unsigned char* in_bytes(Bytes text) { return reinterpret_cast<const unsigned char*>(text.data()); }
unsigned char* out_bytes(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

}  // namespace

std::string sha256(Bytes text) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(in_bytes(text), text.size(), out_bytes(digest));
  return digest;
}

std::string hmac_sha256(Bytes key, Bytes text) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  const bool made = HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), in_bytes(text), text.size(),
                         out_bytes(digest), nullptr) != nullptr;
  SDP_INVARIANT(made);
  return digest;
}

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  const bool made = context_ && EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) == 1;
  SDP_INVARIANT(made);
}

void Sha256::add(Bytes bytes) { EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()); }

std::string Sha256::finish() {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  EVP_DigestFinal_ex(context_.get(), out_bytes(digest), nullptr);
  return digest;
}

std::string random_bytes(std::size_t count) {
  std::string bytes(count, '\0');
  if (RAND_bytes(out_bytes(bytes), static_cast<int>(count)) != 1)
    throw std::runtime_error("cannot get random bytes");
  return bytes;
}

std::string to_hex(Bytes bytes) {
  std::string text;
  boost::algorithm::hex_lower(bytes, std::back_inserter(text));
  return text;
}

}  // namespace proxy::http
