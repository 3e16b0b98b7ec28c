#include "proxy/http/digest.hpp"

#include <openssl/sha.h>

namespace proxy::http {

std::string sha256(Bytes text) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return digest;
}

}  // namespace proxy::http
