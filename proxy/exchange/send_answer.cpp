#include "proxy/exchange/send_answer.hpp"

#include "proxy/http/date.hpp"
#include "proxy/lookup/answer.hpp"
#include "proxy/rfc9111/conditional.hpp"
#include "proxy/rfc9111/version.hpp"
#include "proxy/sites/key.hpp"
#include "proxy/store/disk_tier.hpp"
#include "proxy/upkeep/digest_check.hpp"
#include "proxy/upkeep/writes.hpp"

namespace proxy::exchange {
namespace {

using http::Name;

void note_redirect(const Context& context, const http::Response& reply) {
  http::Url target;
  if (!reply.has(Name::Location) ||
      target.parse_absolute(context.request.url.resolve(reply.get(Name::Location))))
    return;
  const sites::Site& site = sites::or_unlisted(sites::site_of(context.config->sites, target.host));
  context.services.redirects.note(sites::public_key_of(context.site(), context.request.url),
                                  http::join(target.origin, sites::BareUrl(site, target).text()));
}

bool offers_connection_login(const http::Response& response) {
  if (response.status != 401) return false;
  const std::string challenges = response.combined("www-authenticate").value_or("");
  for (Bytes list = challenges; !list.empty();) {
    if (http::logs_in_connection(http::take_member(list))) return true;
  }
  return false;
}

// A client that is told so can count on it, even through a power cut.
Task<bool> purge(const Context& context, ReplyWriter& reply) {
  bool done = true;
  bool found = false;
  const std::vector<std::string> keys = sites::keys_of(context.site(), context.request.url);
  for (const std::string& key : keys) {
    const store::Store::Purged purged = context.services.cache.invalidate(key);
    bool confirmed = !purged.on_disk;
    if (!confirmed && done && !purged.on_disk->awaits_failed_disk)
      confirmed = co_await purged.on_disk->wait(context.job);
    done &= confirmed;
    found |= purged.found || (confirmed && purged.on_disk && purged.on_disk->found);
  }
  co_await upkeep::end_copies(context, context.request.url, upkeep::Change::Purge);
  Task<bool> page = !done   ? reply.send_page(202, "the disk has yet to confirm the purge\n")
                    : found ? reply.send_page(200, "purged\n")
                            : reply.send_page(404, "not in the cache\n");
  co_return co_await page;
}

}  // namespace

void append_cache_status(std::string& out, const Context& context, bool newly_stored) {
  // In the order of CacheResult.
  constexpr std::array<Bytes, log::kCacheResultNames.size()> kParameters{"; fwd=bypass",
                                                                         "; fwd=miss",
                                                                         "; hit",
                                                                         "; fwd=miss; collapsed",
                                                                         "; fwd=stale; fwd-status=304",
                                                                         "; fwd=stale",
                                                                         "; hit; detail=stale",
                                                                         "; fwd=request; detail=granted",
                                                                         "; hit; detail=pinned",
                                                                         "; fwd=miss"};
  if (!context.config->cache.enabled || context.caller.is_relayed()) return;
  http::append(out, "Cache-Status: ", context.config->http.via_name,
               kParameters[static_cast<std::size_t>(context.trail.cache)], newly_stored ? "; stored" : "");
  if (context.trail.cache != log::CacheResult::Bypass && context.request.is_protected)
    http::append(out, "; protected-by=\"", sites::protected_by(context.site_rules(), context.request), "\"");
  out.append("\r\n");
  using enum log::CacheResult;
  const log::CacheResult result = context.trail.cache;
  out.append(result == Bypass || result == Miss || result == Changed ? "X-Cache: MISS\r\n"
                                                                     : "X-Cache: HIT\r\n");
}

void append_not_modified(std::string& out, const http::Response& stored) {
  constexpr http::NameSet kRepeated{Name::CacheControl, Name::ContentLocation, Name::Date, Name::ETag,
                                    Name::Expires,      Name::LastModified,    Name::Vary, Name::Via};
  out.append("HTTP/1.1 304 Not Modified\r\n");
  for (const http::Field& field : stored.fields) {
    if (kRepeated.has(field.id)) http::append_field(out, field);
  }
}

void append_partial(std::string& out, const http::Response& stored, const rfc9111::Slice& slice,
                    std::uint64_t length) {
  out.append("HTTP/1.1 206 Partial Content\r\n");
  for (const http::Field& field : stored.fields) {
    if (!field.hop_by_hop && !rfc9111::describes_content(field)) http::append_field(out, field);
  }
  http::append(out, "Content-Range: bytes ", slice.first, "-", slice.first + slice.count - 1, "/", length,
               "\r\n");
}

bool is_for_us(const http::Request& request) {
  return request.method == "PURGE" || request.max_forwards() == 0;
}

Task<bool> send_own_answer(const Context& context, ReplyWriter& reply) {
  const http::Request& request = context.request;
  if (request.method == "OPTIONS") return reply.send_page(200, {});
  if (request.method == "TRACE") {
    std::string echo = request.text.substr(0, request.text.find('\n') + 1);
    request.append_fields(echo, {Name::Authorization, Name::Cookie});
    return reply.send_page(200, echo + "\r\n");
  }
  return purge(context, reply);
}

Task<bool> send_stored(const Context& context, lookup::Answer& answer, ReplyWriter& reply,
                       BodySource* pinned) {
  const http::Request& request = context.request;
  const store::Entry& entry = answer.head();
  store::Body& stored_body = *answer.stored.entry->body;
  const http::Response& stored = entry.response;
  ReplyHead head{
      .status = stored.status, .length = stored_body.length(), .content_type = stored.get(Name::ContentType)};
  const rfc9111::Slice slice = lookup::slice_to_send(request, answer);
  std::string& out = reply.new_head();
  if (request.method != "POST" && rfc9111::is_not_modified(request, stored)) {
    head.status = 304;
    append_not_modified(out, stored);
  } else if (slice.kind == rfc9111::Slice::Unsatisfiable) {
    Task<bool> page = reply.send_page(416, {}, http::join("Content-Range: bytes */", *head.length, "\r\n"));
    co_return co_await page;
  } else if (slice.kind == rfc9111::Slice::Part) {
    head.status = 206;
    append_partial(out, stored, slice, *head.length);
    head.length = slice.count;
  } else {
    out.append(entry.head());
  }
  out.append(answer.own_fields);
  if (!answer.from_origin || answer.origin_sent_age)
    http::append(out, "Age: ", entry.age(context.job.loop().unix_ms()), "\r\n");
  append_cache_status(out, context, answer.newly_stored);

  const bool never_has_body = head.status == 304 || head.status == 204;
  head.has_body = !never_has_body && !request.is_head();
  // Trailers can only follow chunks.
  const bool needs_chunks =
      head.has_body && head.status != 206 && request.minor_version >= 1 && !stored_body.trailers().empty();
  if (never_has_body || needs_chunks) head.length.reset();
  if (head.status / 100 == 3) note_redirect(context, stored);
  if (pinned != nullptr && head.has_body) {
    reply.tally.source = usage::Source::Store;
    co_return co_await reply.send(head, *pinned);
  }
  const std::uint64_t first = head.status == 206 ? slice.first : 0;
  const std::uint64_t end = !head.has_body ? first : head.length ? first + *head.length : store::kNoEnd;
  // The origin may have granted only this range.
  const bool may_read_all = head.status != 206 || !request.is_protected;
  fill::Reader reader(context, answer.stored, {first, end, may_read_all},
                      context.caller.is_relayed() ? fill::Reader::For::Member : fill::Reader::For::Client,
                      std::move(answer.fill));
  const bool whole = co_await reply.send(head, reader.body);
  context.trail.bytes_from_members = reader.body.bytes_from_members();
  upkeep::check_digest(context, answer.stored.entry);
  co_return whole;
}

void append_forwarded_head(std::string& out, const Context& context, const http::Response& response) {
  response.append_status_line(out);
  response.append_fields(out);
  if (!response.has(Name::Date))
    http::append(out, "Date: ", http::format_date(context.job.loop().unix_seconds()), "\r\n");
  http::append(out, response.minor_version == 0 ? "Via: 1.0 " : "Via: 1.1 ", context.config->http.via_name,
               "\r\n");
}

Task<bool> send_forwarded(const Context& context, upstream::Fetch& fetch, ReplyWriter& reply) {
  const http::Response& response = fetch.response();
  std::string& out = reply.new_head();
  append_forwarded_head(out, context, response);
  if (response.status / 100 == 3) note_redirect(context, response);
  reply.tally.source = fetch.is_relayed() ? usage::Source::Member : usage::Source::Origin;
  // Without this, browsers will not try such a login through a proxy (RFC 4559, section 6).
  if (offers_connection_login(response))
    out.append("Proxy-Support: Session-Based-Authentication\r\nConnection: Proxy-Support\r\n");
  append_cache_status(out, context, false);
  const bool length_applies = !response.has(Name::TransferEncoding) && response.status != 204;
  return reply.send({response.status, length_applies ? response.declared_length : std::nullopt,
                     response.framing.kind != http::Framing::None, response.get(Name::ContentType)},
                    fetch);
}

}  // namespace proxy::exchange
