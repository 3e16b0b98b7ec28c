// What a client's own conditions and Range make of a stored response.
#pragma once

#include "proxy/http/request.hpp"
#include "proxy/http/response.hpp"

namespace proxy::rfc9111 {

bool is_not_modified(const http::Request& request, const http::Response& stored);
bool passes_if_match(const http::Request& request, const http::Response& stored);
// Ignores the W/ mark.
bool is_same_tag(Bytes left, Bytes right);

struct Slice {
  enum Kind : std::uint8_t { Whole, Part, Unsatisfiable };
  Kind kind = Whole;
  std::uint64_t first = 0;
  std::uint64_t count = 0;
};

// Several ranges in one request get the whole body, as RFC 9110 allows.
Slice select_range(const http::Request& request, const http::Response& stored, std::uint64_t length);

}  // namespace proxy::rfc9111
