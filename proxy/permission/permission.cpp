#include "proxy/permission/permission.hpp"

#include "proxy/cache/conditional.hpp"
#include "proxy/cache/directives.hpp"
#include "proxy/cache/version.hpp"
#include "proxy/http/digest.hpp"
#include "proxy/sites/key.hpp"

namespace proxy::permission {
namespace {

using http::Name;

bool names_a_range(Bytes text) { return http::lowered(text).find("range") != std::string::npos; }

bool is_credential(const sites::Site& site, Bytes field_name) {
  return http::list_contains("authorization, cookie", field_name) ||
         site.credential_fields.contains(field_name);
}

// What a reply varies on. Each client's own answer names its version, so variants are needed only to keep
// versions from replacing each other. Object stores name these fields for bodies that never differ by them.
struct Varies {
  Varies(const sites::Site& site, const http::Response& reply) {
    const std::string all = reply.combined("vary").value_or("");
    const Bytes idle = reply.combined("content-encoding") ? "origin" : "origin, accept-encoding";
    for (Bytes list = all; !list.empty();) {
      const Bytes name = http::take_member(list);
      on_credential |= is_credential(site, name);
      if (!is_credential(site, name) && !http::list_contains(idle, name))
        http::append(others, others.empty() ? "" : ", ", name);
    }
  }

  bool on_credential = false;
  std::string others;
};

}  // namespace

std::optional<Span> wanted_span(const http::Request& request, const Version& version) {
  if (!version.length) return std::nullopt;
  const cache::Slice slice = cache::select_range(request, version.head, *version.length);
  return slice.count == 0 ? std::nullopt : std::optional(Span{slice.first, slice.first + slice.count});
}

bool has_signed_range(const sites::Site& site, const http::Request& request) {
  Bytes query = request.url.path;
  http::take_until(query, '?');
  // As in X-Xet-Signed-Range=, or in SignedHeaders=host;range.
  return site.signed_ranges == sites::SignedRanges::Always || names_a_range(query) ||
         names_a_range(request.get(Name::Authorization));
}

std::vector<std::uint64_t> bytes_to_probe(const sites::Site& site, const http::Request& request,
                                          Span wanted) {
  if (has_signed_range(site, request)) return {};
  // The last, in case only the start is open to this client. A signature may cover any span without saying
  // so, but if both ends are in it, so is all between.
  const std::uint64_t last = wanted.end - 1;
  const bool may_cover_a_span =
      site.signed_ranges == sites::SignedRanges::Maybe && sites::BareUrl(site, request.url).has_signature;
  if (may_cover_a_span && wanted.first != last) return {wanted.first, last};
  return {last};
}

bool may_ask_conditionally(const sites::Site& site, const http::Request& request, const Version& version) {
  return site.checks_credentials_first && version.length && version.validator.starts_with('"') &&
         !request.present.overlaps({Name::IfNoneMatch, Name::IfModifiedSince});
}

bool gives(const http::Response& reply, const Version& version, Span span) {
  if (!cache::is_same_version(reply, version.head, version.validator, version.length)) return false;
  const cache::Part part = cache::part_of(reply).value_or(cache::Part{});
  return part.length && part.length == version.length && part.first <= span.first && part.end >= span.end;
}

bool confirms(const http::Response& reply, const Version& version) {
  return reply.status == 304 && !version.validator.empty() && reply.get(Name::ETag) == version.validator;
}

bool may_keep(const sites::Site& site, const http::Request& request, const http::Response& reply) {
  constexpr std::size_t kVaryBytesMax = 1024;
  if (!request.is_get() || (reply.status != 200 && reply.status != 206) ||
      cache::strong_validator(reply).empty())
    return false;
  const cache::Directives directives = cache::Directives::of(reply);
  const Varies varies(site, reply);
  if (directives.no_store || reply.has_member(Name::Vary, "*") || varies.others.size() > kVaryBytesMax)
    return false;
  // Pages for two users can have one date and one length.
  const bool may_be_personal = directives.is_private || (varies.on_credential && !reply.has(Name::ETag));
  return !may_be_personal || site.immutable_paths.matches(sites::BareUrl(site, request.url).path);
}

std::string head_to_keep(const sites::Site& site, const http::Response& reply) {
  std::string head = "HTTP/1.1 200 OK\r\n";
  for (const http::Field& field : reply.fields) {
    if (http::list_contains("etag, last-modified, date, content-type, content-encoding", field.name))
      http::append_field(head, field);
  }
  if (const Varies varies(site, reply); !varies.others.empty())
    http::append(head, "Vary: ", varies.others, "\r\n");
  return head + "\r\n";
}

std::string grant_key(const http::Request& request) {
  // These differ between the processes of one job. Any other field might be a credential that we do not know.
  constexpr Bytes kIncidental = "host, user-agent, x-amzn-trace-id, x-request-id, traceparent, tracestate";
  std::string all = http::join(request.method, " ", request.url.key, "\n", request.forwarded_for, "\n");
  for (const http::Field& field : request.fields) {
    if (!field.hop_by_hop && !http::list_contains(kIncidental, field.name)) http::append_field(all, field);
  }
  return http::sha256(all);
}

}  // namespace proxy::permission
