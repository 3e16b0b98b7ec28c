#include "proxy/cache/version.hpp"

#include "proxy/http/date.hpp"

namespace proxy::cache {

Bytes strong_validator(const http::Response& response) {
  using http::Name;
  if (response.has(Name::ETag)) {
    const Bytes tag = response.get(Name::ETag);
    const bool strong = tag.size() > 2 && tag.starts_with('"') && tag.ends_with('"');
    return strong && response.count(Name::ETag) == 1 ? tag : Bytes{};
  }
  // A file can change again within the second of its date, and its date says nothing of a coding's bytes.
  const auto modified = http::parse_date(response.get(Name::LastModified));
  const bool strong = modified && http::parse_date(response.get(Name::Date)) > modified &&
                      !response.combined("content-encoding");
  return strong ? response.get(Name::LastModified) : Bytes{};
}

std::optional<Part> part_of(const http::Response& response) {
  const bool counted = response.framing.kind <= http::Framing::Length;
  if (response.status != 206)
    return counted ? Part{0, response.framing.length, response.framing.length} : Part{};
  Bytes range = response.get(http::Name::ContentRange);
  if (response.count(http::Name::ContentRange) != 1 ||
      !http::equals_ignoring_case(http::take_until(range, ' '), "bytes"))
    return std::nullopt;
  const auto first = sdp::parse_decimal(http::take_until(range, '-'), INT64_MAX);
  const auto last = sdp::parse_decimal(http::take_until(range, '/'), INT64_MAX);
  const auto length = sdp::parse_decimal(range, INT64_MAX);
  if (!first || !last || !length || *first > *last || *last >= *length) return std::nullopt;
  if (counted && response.framing.length != *last - *first + 1) return std::nullopt;
  return Part{*first, *last + 1, length};
}

bool is_same_version(const http::Response& reply, const http::Response& stored, Bytes validator,
                     std::optional<std::uint64_t> length) {
  const auto part = reply.status == 200 || reply.status == 206 ? part_of(reply) : std::nullopt;
  // Some servers give a compressed body the tag of the plain one.
  return part && !validator.empty() && strong_validator(reply) == validator &&
         (!length || !part->length || part->length == length) &&
         reply.combined("content-encoding") == stored.combined("content-encoding");
}

}  // namespace proxy::cache
