#include "proxy/rfc9111/conditional.hpp"

#include "proxy/http/date.hpp"

namespace proxy::rfc9111 {
namespace {

using http::Name;

bool if_range_holds(const http::Request& request, const http::Response& stored) {
  if (!request.has(Name::IfRange)) return true;
  const Bytes wanted = request.get(Name::IfRange);
  if (wanted.starts_with('"') || http::is_token(wanted)) return wanted == stored.get(Name::ETag);
  // A date is a strong validator only if the resource had stopped changing by the time of the response.
  const auto modified = http::parse_date(stored.get(Name::LastModified));
  return modified && modified == http::parse_date(wanted) &&
         http::parse_date(stored.get(Name::Date)) > modified;
}

}  // namespace

bool is_same_tag(Bytes left, Bytes right) {
  const auto opaque = [](Bytes tag) { return tag.starts_with("W/") ? tag.substr(2) : tag; };
  return !left.empty() && opaque(left) == opaque(right);
}

bool is_not_modified(const http::Request& request, const http::Response& stored) {
  if (stored.status / 100 != 2) return false;
  if (request.has(Name::IfNoneMatch)) {
    const std::string tags = request.combined("if-none-match").value_or("");
    for (Bytes list = tags; !list.empty();) {
      if (const Bytes tag = http::take_member(list); tag == "*" || is_same_tag(tag, stored.get(Name::ETag)))
        return true;
    }
    return false;
  }
  if (!request.has(Name::IfModifiedSince)) return false;
  const auto since = http::parse_date(request.get(Name::IfModifiedSince));
  const auto modified =
      http::parse_date(stored.get(stored.has(Name::LastModified) ? Name::LastModified : Name::Date));
  return since && modified && *modified <= *since;
}

bool passes_if_match(const http::Request& request, const http::Response& stored) {
  if (!request.has(Name::IfMatch)) return true;
  const std::string tags = request.combined("if-match").value_or("");
  const Bytes own = stored.get(Name::ETag);
  for (Bytes list = tags; stored.status == 200 && !list.empty();) {
    const Bytes tag = http::take_member(list);
    if (tag == "*" || (!own.empty() && tag == own && !own.starts_with("W/"))) return true;
  }
  return false;
}

Slice select_range(const http::Request& request, const http::Response& stored, std::uint64_t length) {
  const Slice whole{Slice::Whole, 0, length};
  if (!request.has(Name::Range) || !request.is_get() || stored.status != 200 || length == 0) return whole;
  Bytes range = request.get(Name::Range);
  if (!http::equals_ignoring_case(http::take_until(range, '='), "bytes") || range.find('-') == Bytes::npos ||
      !if_range_holds(request, stored)) {
    return whole;
  }
  const Bytes first_text = http::trim(http::take_until(range, '-'));
  const auto first = sdp::parse_decimal(first_text, UINT64_MAX);
  const auto last = sdp::parse_decimal(range, UINT64_MAX);
  if (first_text.empty() && last) {
    const std::uint64_t count = std::min(*last, length);
    return {count == 0 ? Slice::Unsatisfiable : Slice::Part, length - count, count};
  }
  if (!first || (!range.empty() && last < first)) return whole;
  if (*first >= length) return {Slice::Unsatisfiable};
  return {Slice::Part, *first, std::min(last.value_or(length), length - 1) - *first + 1};
}

}  // namespace proxy::rfc9111
