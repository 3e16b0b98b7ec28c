#include "proxy/rfc9111/directives.hpp"

namespace proxy::rfc9111 {
namespace {

void apply(Directives& to, Bytes member) {
  const bool has_argument = member.find('=') != Bytes::npos;
  const Bytes name = http::take_until(member, '=');
  const bool quoted = member.size() >= 2 && member.starts_with('"') && member.ends_with('"');
  const Bytes argument = quoted ? member.substr(1, member.size() - 2) : member;
  const auto is = [name](Bytes wanted) { return http::equals_ignoring_case(name, wanted); };
  // The first of a kind counts, and one that cannot be read errs on the side of stale.
  const auto set = [argument](std::optional<Seconds>& field) {
    if (!field) field = parse_seconds(argument).value_or(0);
  };
  if (is("max-age")) return set(to.max_age);
  if (is("s-maxage")) return set(to.shared_max_age);
  if (is("min-fresh")) return set(to.min_fresh);
  if (is("stale-while-revalidate")) return set(to.stale_while_revalidate);
  if (is("stale-if-error")) return set(to.stale_if_error);
  if (is("max-stale")) to.max_stale = has_argument ? parse_seconds(argument).value_or(0) : kSecondsMax;
  if (!argument.empty() && (is("no-cache") || is("private")))
    return http::append(to.withheld_fields, argument, ",");
  to.no_store |= is("no-store");
  to.no_cache |= is("no-cache");
  to.is_private |= is("private");
  to.is_public |= is("public");
  to.must_revalidate |= is("must-revalidate");
  to.proxy_revalidate |= is("proxy-revalidate");
  to.must_understand |= is("must-understand");
  to.only_if_cached |= is("only-if-cached");
}

}  // namespace

std::optional<Seconds> parse_seconds(Bytes text) {
  if (text.empty() || !std::ranges::all_of(text, http::is_digit)) return std::nullopt;
  return static_cast<Seconds>(sdp::parse_decimal(text, kSecondsMax).value_or(kSecondsMax));
}

Directives Directives::of(const http::Head& head) {
  constexpr std::size_t kWithheldBytesMax = 1024;
  Directives directives;
  if (!head.has(http::Name::CacheControl)) return directives;
  for (const http::Field& field : head.fields) {
    if (field.id != http::Name::CacheControl) continue;
    for (Bytes list = field.value; !list.empty();) apply(directives, http::take_member(list));
  }
  directives.is_private |= directives.withheld_fields.size() > kWithheldBytesMax;
  return directives;
}

}  // namespace proxy::rfc9111
