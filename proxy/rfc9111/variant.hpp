// Which requests a stored reply is for, by its Vary.
#pragma once

#include "proxy/http/request.hpp"
#include "proxy/http/response.hpp"

namespace proxy::rfc9111 {

class Variant {
 public:
  Variant() = default;
  Variant(const http::Request& request, const http::Response& response);
  // As it comes back from the disk.
  Variant(std::string digest, const http::Response& response);

  [[nodiscard]] bool matches(const http::Request& request) const;
  // All that the disk is told, since the fields may hold credentials. Empty if the reply does not vary.
  [[nodiscard]] std::string digest() const;
  [[nodiscard]] std::size_t memory_bytes() const { return names_.size() + language_.size() + values_.size(); }

 private:
  [[nodiscard]] std::string values_of(const http::Request& request) const;

  std::string names_;
  std::string language_;  // The reply's own, if it is in one.
  std::string values_;
  bool is_digest_ = false;
};

}  // namespace proxy::rfc9111
