// Which version of a resource a reply carries, and which part of it. Parts are joined only by these.
#pragma once

#include "proxy/http/response.hpp"

namespace proxy::cache {

// An ETag or a date that changes whenever a byte does, as If-Range wants it. Empty if there is none.
Bytes strong_validator(const http::Response& response);

struct Part {
  std::uint64_t first = 0;
  std::optional<std::uint64_t> end;     // Unset, like the length, for a 200 that does not say.
  std::optional<std::uint64_t> length;  // Of the whole.
};

// Unset for a 206 that has several parts, does not give the whole length, or contradicts itself.
std::optional<Part> part_of(const http::Response& response);

// Whether `reply` has bytes of the very body that has this head, validator and length.
bool is_same_version(const http::Response& reply, const http::Response& stored, Bytes validator,
                     std::optional<std::uint64_t> length);

}  // namespace proxy::cache
