#include "proxy/permission/permission.hpp"

#include "proxy/http/digest.hpp"
#include "proxy/rfc9111/directives.hpp"
#include "proxy/rfc9111/version.hpp"
#include "proxy/sites/key.hpp"

namespace proxy::permission {
namespace {

using http::Name;

// What a reply varies on. Each client's own answer names its version, so variants are needed only to keep
// versions from replacing each other. Object stores name these fields for bodies that never differ by them.
struct Varies {
  Varies(const sites::Site& site, const http::Response& reply) {
    const std::string all = reply.combined("vary").value_or("");
    const Bytes idle = reply.combined("content-encoding") ? "origin" : "origin, accept-encoding";
    for (Bytes list = all; !list.empty();) {
      const Bytes name = http::take_member(list);
      on_credential |= sites::is_credential(site, name);
      if (!sites::is_credential(site, name) && !http::list_contains(idle, name))
        http::append(others, others.empty() ? "" : ", ", name);
    }
  }

  bool on_credential = false;
  std::string others;
};

bool is_checked_by_head(const sites::Site& site, const http::Request& request) {
  return site.head_checked_paths.matches(sites::BareUrl(site, request.url).path);
}

bool describes(const http::Response& reply_to_head, const Version& version) {
  return reply_to_head.status == 200 && rfc9111::strong_validator(reply_to_head) == version.validator &&
         reply_to_head.declared_length == version.length &&
         reply_to_head.combined("content-encoding") == version.head.combined("content-encoding");
}

}  // namespace

std::optional<Probe> probe_for(const sites::Site& site, const http::Request& request,
                               const Version& version) {
  if (!version.length || version.validator.empty() || must_go_as_it_is(site, request)) return std::nullopt;
  Probe probe{.slice = rfc9111::select_range(request, version.head, *version.length)};
  if (probe.slice.count == 0) return std::nullopt;
  // A refusal of a HEAD lacks the body that the client is due.
  probe.by_head = is_checked_by_head(site, request);
  if (probe.by_head) return probe;
  probe.refusal_stands = !may_hide_a_signed_range(site, request);
  // The last, in case only the start is open to this client. A credential may cover any span without saying
  // so, but if both ends are in it, so is all between.
  if (site.signed_ranges == sites::SignedRanges::Maybe && probe.slice.count > 1)
    probe.positions.push_back(probe.slice.first);
  probe.positions.push_back(probe.slice.first + probe.slice.count - 1);
  return probe;
}

std::optional<Probe> scout_for(const sites::Site& site, const http::Request& request) {
  // Only there do we know that it is a file, and that a URL can be used twice.
  if ((!request.is_immutable && !site.is_object_store) || must_go_as_it_is(site, request) ||
      is_checked_by_head(site, request))
    return std::nullopt;
  const auto closed = parse_closed_range(request.get(Name::Range));
  if (request.has(Name::Range) && !closed) return std::nullopt;
  return Probe{.positions = {closed ? closed->end - 1 : 0},
               .refusal_stands = !may_hide_a_signed_range(site, request)};
}

bool is_refusal(const Probe& probe, const http::Response& reply) {
  const int status = reply.status;
  // The rest may be about the range that we put in.
  const bool is_about_the_client = probe.refusal_stands && status > 400 && status != 416;
  return !probe.by_head && (is_about_the_client || status == 401 || status == 429 || status >= 500);
}

Verdict judge(const Probe& probe, std::uint64_t position, const http::Response& reply,
              const Version& version) {
  if (is_refusal(probe, reply)) return Verdict::Refused;
  if (probe.by_head) return describes(reply, version) ? Verdict::Yes : Verdict::Unsettled;
  if (!is_of_version(reply, version)) return Verdict::Unsettled;
  if (reply.status == 200) return Verdict::YesToAll;
  const rfc9111::Part part = rfc9111::part_of(reply).value_or(rfc9111::Part{});
  return part.first == position && part.end == position + 1 ? Verdict::Yes : Verdict::Unsettled;
}

std::optional<rfc9111::Slice> slice_for_a_304(const sites::Site& site, const http::Request& request,
                                              const Version& version) {
  // A 304 does not tell what the origin made of If-Range, or of a range that we cannot read.
  if (!site.checks_credentials_first || !version.length || !version.validator.starts_with('"') ||
      request.present.overlaps({Name::IfNoneMatch, Name::IfModifiedSince, Name::IfRange}) ||
      has_foreign_range(request))
    return std::nullopt;
  const rfc9111::Slice slice = rfc9111::select_range(request, version.head, *version.length);
  return !request.has(Name::Range) || slice.kind == rfc9111::Slice::Part ? std::optional(slice)
                                                                         : std::nullopt;
}

bool confirms(const http::Response& reply, const Version& version) {
  return reply.status == 304 && !version.validator.empty() && reply.get(Name::ETag) == version.validator;
}

rfc9111::Slice slice_given(const http::Request& request, const http::Response& reply) {
  const rfc9111::Part part = rfc9111::part_of(reply).value_or(rfc9111::Part{});
  if (reply.status == 206) return {rfc9111::Slice::Part, part.first, part.end.value_or(0) - part.first};
  return part.length ? rfc9111::select_range(request, reply, *part.length) : rfc9111::Slice{};
}

bool is_of_version(const http::Response& reply, const Version& version) {
  return version.length && rfc9111::part_of(reply).value_or(rfc9111::Part{}).length &&
         rfc9111::is_same_version(reply, rfc9111::coding_of(version.head), version.validator, version.length);
}

bool may_keep(const sites::Site& site, const http::Request& request, const http::Response& reply) {
  constexpr std::size_t kVaryBytesMax = 1024;
  if (!request.is_get() || (reply.status != 200 && reply.status != 206) ||
      rfc9111::strong_validator(reply).empty() || !rfc9111::part_of(reply) ||
      reply.framing.kind == http::Framing::UntilClose)
    return false;
  const rfc9111::Directives directives = rfc9111::Directives::of(reply);
  const Varies varies(site, reply);
  if (directives.forbids_storing(request) || reply.has_member(Name::Vary, "*") ||
      varies.others.size() > kVaryBytesMax)
    return false;
  // Pages for two users can have one date and one length.
  const bool may_be_personal = directives.is_private || (varies.on_credential && !reply.has(Name::ETag));
  return !may_be_personal || request.is_immutable || site.is_object_store;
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
  constexpr Bytes kIncidental =
      "host, via, user-agent, x-amzn-trace-id, x-request-id, traceparent, tracestate";
  std::string all = http::join(request.method, " ", request.url.key, "\n", request.forwarded_for, "\n");
  for (const http::Field& field : request.fields) {
    if (!field.hop_by_hop && !http::list_contains(kIncidental, field.name)) http::append_field(all, field);
  }
  return http::sha256(all);
}

std::string quota_key(const http::Request& request) {
  const Bytes path = request.url.path;
  return http::sha256(http::join(request.url.origin, path.substr(0, path.find_first_of("/?", 1)), "\n",
                                 request.get(Name::Authorization), "\n", request.get(Name::Cookie)));
}

}  // namespace proxy::permission
