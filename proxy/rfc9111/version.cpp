#include "proxy/rfc9111/version.hpp"

#include <boost/algorithm/hex.hpp>

#include "proxy/http/date.hpp"
#include "proxy/http/digest.hpp"

namespace proxy::rfc9111 {

namespace {

Bytes own_validator(const http::Response& response) {
  using http::Name;
  if (response.has(Name::ETag)) {
    const Bytes tag = response.get(Name::ETag);
    // Azure leaves out the quotes for a client that names no version of its API.
    const bool strong = tag.starts_with('"') ? tag.size() > 2 && tag.ends_with('"') : http::is_token(tag);
    return strong && response.count(Name::ETag) == 1 ? tag : Bytes{};
  }
  // A file can change again within the second of its date, and its date says nothing of a coding's bytes.
  const auto modified = http::parse_date(response.get(Name::LastModified));
  const bool strong = modified && http::parse_date(response.get(Name::Date)) > modified &&
                      !response.combined("content-encoding");
  return strong ? response.get(Name::LastModified) : Bytes{};
}

}  // namespace

Bytes strong_validator(const http::Response& response) {
  const Bytes own = own_validator(response);
  if (!own.empty() || !response.is_immutable) return own;
  // A page in place of a file is somebody's error or login form.
  const bool is_the_file = (response.status == 206 || response.declared_length) &&
                           !response.combined("content-encoding") && !response.has_type("text/html");
  return is_the_file ? kNamedByPath : Bytes{};
}

bool suits_if_range(Bytes validator) { return validator.starts_with('"') || http::parse_date(validator); }

bool describes_content(const http::Field& field) {
  constexpr Bytes kAmazons = "x-amz-checksum-";
  return field.id == http::Name::ContentRange ||
         http::list_contains("content-md5, content-digest, x-ms-content-crc64", field.name) ||
         http::equals_ignoring_case(field.name.substr(0, kAmazons.size()), kAmazons);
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

Version& Version::identify(Bytes variant) {
  if (validator.empty() || !length) return *this;
  const std::string parts = http::sha256(http::join(validator, "\n", coding, "\n", *length, "\n", variant));
  id = http::sha256(http::join("sdproxy-version:", boost::algorithm::hex_lower(parts), "\r\n"));
  return *this;
}

bool is_same_version(const http::Response& reply, Bytes coding, Bytes validator,
                     std::optional<std::uint64_t> length) {
  const auto part = reply.status == 200 || reply.status == 206 ? part_of(reply) : std::nullopt;
  // Some servers give a compressed body the tag of the plain one.
  return part && !validator.empty() && strong_validator(reply) == validator &&
         (!length || !part->length || part->length == length) && coding_of(reply) == coding;
}

}  // namespace proxy::rfc9111
