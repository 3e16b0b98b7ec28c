#include "proxy/rfc9111/stored_head.hpp"

#include "proxy/http/date.hpp"
#include "proxy/rfc9111/version.hpp"

namespace proxy::rfc9111 {
namespace {

using http::Name;

constexpr Seconds kHeuristicSecondsMax = Seconds{3} * 24 * 3600;
constexpr std::size_t kVaryBytesMax = 1024;

bool is_heuristically_cacheable(int status) {
  constexpr std::array kStatuses{200, 203, 204, 300, 301, 308, 404, 405, 410, 414, 501};
  return std::ranges::find(kStatuses, status) != kStatuses.end();
}

bool is_understood(int status) {
  return (status >= 200 && status <= 205) || (status >= 300 && status <= 308) ||
         (status >= 400 && status <= 417) || (status >= 500 && status <= 505);
}

bool has_explicit_lifetime(const http::Response& response, const Directives& directives) {
  return directives.shared_max_age || directives.max_age || response.has(Name::Expires);
}

Seconds lifetime_of(const http::Response& response, const Directives& directives, std::time_t date) {
  if (directives.shared_max_age) return *directives.shared_max_age;
  if (directives.max_age) return *directives.max_age;
  if (response.has(Name::Expires)) {
    return response.count(Name::Expires) > 1
               ? 0
               : http::parse_date(response.get(Name::Expires)).value_or(date) - date;
  }
  const auto modified = http::parse_date(response.get(Name::LastModified));
  return modified ? std::min((date - *modified) / 10, kHeuristicSecondsMax) : 0;
}

// Such a reply may be meant for one user, so it is kept no longer than the origin itself says.
bool may_be_personal(const http::Request& request, const http::Response& response) {
  return request.has_login() || request.has(Name::Cookie) || response.has(Name::SetCookie);
}

// Fields for the reply's own client alone. For HTTPS and listed hosts, cookies always are.
std::string withheld_from(const http::Request& request, const http::Response& response) {
  return Directives::of(response).withheld_fields + (request.is_strict() ? ", set-cookie" : "");
}

// Registries and package indexes choose among such documents by Accept, and often do not say so.
bool may_be_negotiated(const http::Response& response) {
  return std::ranges::any_of(std::array{"json", "html", "xml", "yaml", "manifest"},
                             [&response](Bytes part) { return response.has_type(part); });
}

// A part is of use only if it is the whole, or if others can be told to belong with it.
bool is_usable_part(const http::Request& request, const http::Response& response) {
  const auto part = part_of(response);
  // After If-Range, an origin may leave out the fields that the client has already.
  if (!part || (request.has(Name::IfRange) && !response.has(Name::ContentType))) return false;
  // Then something else chose the part, as S3's partNumber does.
  if (!request.has(Name::Range)) return false;
  return (part->first == 0 && part->end == part->length) || !strong_validator(response).empty();
}

}  // namespace

bool is_storable(const http::Request& request, const Directives& asked, const http::Response& response) {
  constexpr http::NameSet kGrounds{Name::CacheControl, Name::Expires, Name::LastModified, Name::ETag};
  if (response.status == 206 && !is_usable_part(request, response)) return false;
  const int status = response.status == 206 ? 200 : response.status;
  const bool ruled = (asked.ruled_lifetime || request.is_immutable) && status == 200 && request.is_get() &&
                     !may_be_personal(request, response);
  if ((!ruled && !response.present.overlaps(kGrounds)) || asked.no_store || status < 200 || status == 304)
    return false;
  // These answer the request's own preconditions, and say nothing of the resource.
  if (status == 412 || status == 416 || status == 417) return false;
  // Such a redirect may be signed.
  if (request.is_strict() && response.get(Name::Location).find('?') != Bytes::npos) return false;
  // The stored head would lose these, and with them the limits on its reuse.
  const auto is_lost_limit = [](const http::Field& field) {
    return field.hop_by_hop && (field.id == Name::Vary || field.id == Name::CacheControl);
  };
  if (std::ranges::any_of(response.fields, is_lost_limit)) return false;
  const Directives directives = Directives::of(response);
  if (http::list_contains(directives.withheld_fields, "vary")) return false;
  if (directives.must_understand ? !is_understood(status) : directives.forbids_storing(request)) return false;
  if (directives.is_private || response.has_member(Name::Vary, "*")) return false;
  if (response.has(Name::Vary) && response.combined("vary").value_or("").size() > kVaryBytesMax) return false;
  if (!directives.is_public && !directives.must_revalidate && !directives.shared_max_age &&
      request.has_login())
    return false;
  if (ruled || has_explicit_lifetime(response, directives)) return true;
  // One user's cookie is handed to others only if the origin asked for caching.
  if (!request.is_get() || (response.has(Name::SetCookie) && !directives.is_public)) return false;
  return (directives.is_public || is_heuristically_cacheable(status)) &&
         (response.has(Name::LastModified) || response.has(Name::ETag));
}

StoredHead::StoredHead(const http::Request& request, const http::Response& received, Timing timing,
                       Bytes via_name, const StoredHead* older) {
  const std::string withheld = withheld_from(request, received);
  const bool is_part = received.status == 206;
  const auto keep = [&](const http::Field& field) {
    if (is_part && describes_content(field)) return;
    if (!field.hop_by_hop && field.id != Name::Age && !http::list_contains(withheld, field.name))
      http::append_field(response.text, field);
  };
  if (is_part) {
    response.text = "HTTP/1.1 200 OK\r\n";
  } else {
    (older != nullptr ? older->response : received).append_status_line(response.text);
  }
  if (older != nullptr) {
    for (const http::Field& field : older->response.fields) {
      const bool replaced = std::ranges::any_of(received.fields, [&field](const http::Field& newer) {
        return !newer.hop_by_hop && http::equals_ignoring_case(newer.name, field.name);
      });
      if (!replaced && field.id != Name::Date && field.id != Name::Via) keep(field);
    }
  }
  std::ranges::for_each(received.fields, keep);
  const http::Response& varying = older != nullptr && !received.has(Name::Vary) ? older->response : received;
  if (request.is_strict() && may_be_negotiated(older != nullptr ? older->response : received) &&
      !varying.has_member(Name::Vary, "accept"))
    response.text += "Vary: Accept\r\n";
  const std::time_t now = timing.received_ms / 1000;
  if (!received.has(Name::Date)) http::append(response.text, "Date: ", http::format_date(now), "\r\n");
  http::append(response.text, "Via: 1.", received.minor_version, " ", via_name, "\r\n\r\n");
  response.text.shrink_to_fit();
  const std::time_t date = read_head(now);
  Bytes ages = received.get(Name::Age);
  const Seconds age = parse_seconds(http::take_member(ages)).value_or(0);
  born_ms_ = std::min(timing.requested_ms - (age * 1000), timing.received_ms - ((now - date) * 1000));

  variant = Variant(request, response);
  personal_ = may_be_personal(request, received) || (older != nullptr && older->personal_);
  vetted_ = request.is_strict();
}

StoredHead::StoredHead(Saved saved)
    : personal_(saved.personal), vetted_(saved.vetted), born_ms_(saved.born_ms) {
  response.text = std::move(saved.head);
  if (!response.text.empty()) read_head(born_ms_ / 1000);
  variant = Variant(std::move(saved.variant), response);
}

StoredHead::Saved StoredHead::saved() const {
  return {response.text, variant.digest(), born_ms_, personal_, vetted_};
}

std::time_t StoredHead::read_head(std::time_t now) {
  // Only too many fields can fail here. Such an entry is never fresh, and has no validator.
  if (response.parse(true)) response.present = {};
  directives_ = Directives::of(response);
  const std::time_t date = http::parse_date(response.get(Name::Date)).value_or(now);
  directives_.no_cache |= directives_.no_store && !directives_.must_understand;  // Kept on its site's word.
  lifetime_ = directives_.no_cache ? 0 : lifetime_of(response, directives_, date);
  return date;
}

Seconds StoredHead::lifetime(const Directives& asked) const {
  const Seconds own = asked.is_strict && !has_explicit_lifetime(response, directives_) ? 0 : lifetime_;
  if (!asked.ruled_lifetime) return own;
  const bool may_lengthen = !personal_ && !directives_.no_cache && response.status == 200;
  return may_lengthen ? *asked.ruled_lifetime : std::min(own, *asked.ruled_lifetime);
}

bool StoredHead::may_be_stale() const {
  return !directives_.no_cache && !directives_.must_revalidate && !directives_.proxy_revalidate &&
         !directives_.shared_max_age;
}

StoredHead::Use StoredHead::use_for(const Directives& asked, std::int64_t now_ms) const {
  const Seconds current = age(now_ms);
  if (asked.no_cache || may_be_private(asked) ||
      (asked.max_age && (current > *asked.max_age || *asked.max_age == 0)))
    return Use::MustValidate;
  const Seconds overdue = current - lifetime(asked);
  if (overdue + asked.min_fresh.value_or(0) < 0) return Use::Fresh;
  if (!may_be_stale() || asked.min_fresh) return Use::MustValidate;
  if (asked.max_stale && overdue <= *asked.max_stale) return Use::Fresh;
  return overdue < directives_.stale_while_revalidate.value_or(0) ? Use::StaleWhileRevalidating
                                                                  : Use::MustValidate;
}

bool StoredHead::may_cover_error(const Directives& asked, std::int64_t now_ms, bool answered) const {
  if (asked.no_cache || may_be_private(asked)) return false;
  const Seconds overdue = age(now_ms) - lifetime(asked);
  if (overdue < 0 && !answered)
    return true;  // Only the request's max-age, which is a wish, sent it to the origin.
  if (!may_be_stale()) return false;
  const auto window = asked.stale_if_error ? asked.stale_if_error : directives_.stale_if_error;
  // Cut off from the origin, a cache may serve stale unless told not to (RFC 9111, section 4.2.4).
  return window ? overdue <= *window : !answered && asked.max_age.value_or(0) == 0;
}

void StoredHead::append_withheld(std::string& out, const http::Request& request,
                                 const http::Response& received) {
  const std::string withheld = withheld_from(request, received);
  for (const http::Field& field : received.fields) {
    if (!field.hop_by_hop && http::list_contains(withheld, field.name)) http::append_field(out, field);
  }
}

}  // namespace proxy::rfc9111
