#include "proxy/pins/describe.hpp"

#include "proxy/rfc9111/version.hpp"

namespace proxy::pins {
namespace {

using http::Name;

std::string printable_field(const http::Request& request, Bytes name) {
  std::string text;
  http::append_printable(text, request.combined(name).value_or(""), true);
  return text;
}

bool makes_its_replies(const Asking& asking) {
  const std::string& path = asking.place.path;
  return asking.site.uncached_paths.matches(path) || asking.site.service_paths.matches(path);
}

// What tells one reply without a body from another.
std::string gist_of(const Record& record) {
  http::Response head;
  head.gather(record.head);
  head.parse(true);
  return http::join(head.get(Name::Location), "\n", head.get(Name::ETag), "\n",
                    record.status == 200 ? record.length : 0);
}

}  // namespace

Asking::Asking(const sites::Sites& all_sites, const http::Request& asked, bool parent_takes_login)
    : sites(all_sites),
      request(asked),
      site(sites::or_unlisted(sites::site_of(all_sites, asked.url.host))),
      place(site, asked.url),
      credentials(credentials_of(site, asked, place, parent_takes_login)),
      range(printable_field(asked, "range")),
      accept(printable_field(asked, "accept")),
      hub_file(HubFile::named_by(place.path)) {}

bool is_token_service(const Asking& asking) {
  return makes_its_replies(asking) && asking.site.collapsed_paths.matches(asking.place.path);
}

bool is_document(const Asking& asking, const http::Response& reply) {
  if (reply.status == 206 || reply.combined("content-encoding").value_or("identity") != "identity")
    return false;
  if (reply.status != 200 || makes_its_replies(asking)) return true;
  const auto has_type = [&reply](Bytes word) { return reply.has_type(word); };
  const bool is_text = !reply.has(Name::ContentType) ||
                       std::ranges::any_of(std::array{"text/", "html", "json", "xml"}, has_type);
  // A registry's manifest is checked against the digest that its head names.
  if (!is_text || asking.request.is_immutable || reply.combined("docker-content-digest")) return false;
  return asking.site.link_paths.matches(asking.place.path) || rfc9111::strong_validator(reply).empty();
}

Record describe(const Asking& asking, const http::Response& reply, std::optional<std::uint64_t> length,
                Blanker& blanker) {
  const auto part = reply.status == 206 && asking.request.is_get() && !asking.range.empty()
                        ? rfc9111::part_of(reply)
                        : std::nullopt;
  Record record{.method = std::string(asking.request.method),
                .key = asking.place.key,
                .url = asking.place.shown,
                .range = asking.range,
                .accept = asking.accept,
                .had_credential = has_credential(asking.credentials),
                .status = part ? 200 : reply.status,
                .head = blanker.head(reply, part.has_value())};
  record.has_blanks = blanker.has_blanked;
  record.is_of_file = part.has_value();
  record.first = part ? part->first : 0;
  if (part) length = part->length;
  if (length && (part || asking.request.is_head() || reply.status == 200))
    record.length = static_cast<std::int64_t>(*length);
  // Pages for two users can have one date and one length.
  const Bytes validator = rfc9111::strong_validator(reply);
  if (record.status == 200 && (validator.starts_with('"') || asking.request.is_immutable))
    http::append_printable(record.validator, http::join(validator, " ", rfc9111::coding_of(reply)), true);
  return record;
}

void set_body(Record& record, const Asking& asking, std::string sha256, std::uint64_t size) {
  record.sha256 = size > 0 ? std::move(sha256) : "";
  record.size = size;
  if (record.is_of_file || record.status != 200 || !asking.request.is_get()) return;
  record.length = static_cast<std::int64_t>(size);
  // To Xet, Range says which part of a file to list.
  record.is_of_file =
      !record.is_document || (!record.has_blanks && asking.range.empty() && !makes_its_replies(asking));
}

bool gives_the_same(const Record& seen, const Record& pinned) {
  if (seen.status != pinned.status || (seen.method != pinned.method && seen.method != "GET")) return false;
  if (pinned.method == "HEAD" || pinned.status / 100 == 3)
    return seen.method == pinned.method && gist_of(seen) == gist_of(pinned);
  if (pinned.is_document) return seen.is_document && seen.sha256 == pinned.sha256;
  return !seen.validator.empty() && seen.validator == pinned.validator && seen.length == pinned.length &&
         seen.first <= pinned.first && seen.first + seen.size >= pinned.first + pinned.size;
}

}  // namespace proxy::pins
