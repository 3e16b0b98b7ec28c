#pragma once

#include <memory>

#include "proxy/common.hpp"

struct evp_md_ctx_st;

namespace proxy::http {

// 32 bytes each.
std::string sha256(Bytes text);
std::string hmac_sha256(Bytes key, Bytes text);

class Sha256 {
 public:
  Sha256();
  void add(Bytes bytes);
  std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

// Fit for secrets.
std::string random_bytes(std::size_t count);
// In lower case.
std::string to_hex(Bytes bytes);

}  // namespace proxy::http
