// Which version of a resource a reply carries, and which part of it. Parts are joined only by these.
#pragma once

#include "proxy/http/response.hpp"

namespace proxy::rfc9111 {

// The validator of a body that has none of its own, but whose path and length tell its version.
inline constexpr Bytes kNamedByPath = "named by its path";

// An ETag or a date that changes whenever a byte does, or else kNamedByPath. Empty if there is none.
Bytes strong_validator(const http::Response& response);
// An origin may misread any other validator there.
bool suits_if_range(Bytes validator);
// Whether the field holds for just the bytes of the reply that it came with, be they a part or the whole.
bool describes_content(const http::Field& field);

struct Part {
  std::uint64_t first = 0;
  std::optional<std::uint64_t> end;     // Unset, like the length, for a 200 that does not say.
  std::optional<std::uint64_t> length;  // Of the whole.
};

// Unset for a 206 that has several parts, does not give the whole length, or contradicts itself.
std::optional<Part> part_of(const http::Response& response);

inline std::string coding_of(const http::Response& response) {
  return response.combined("content-encoding").value_or("");
}

struct Version {
  // Gives it its id. `variant` is a Variant's digest.
  Version& identify(Bytes variant);

  std::string validator;  // Without one, only the reply that it came with can bring its bytes.
  std::string coding;
  std::optional<std::uint64_t> length;
  std::string id;  // The same on every member. Empty unless there is a validator and a length.
};

// Whether `reply` has bytes of the very body that has this coding, validator and length.
bool is_same_version(const http::Response& reply, Bytes coding, Bytes validator,
                     std::optional<std::uint64_t> length);

}  // namespace proxy::rfc9111
