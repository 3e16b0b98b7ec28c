#include "proxy/doors/mirror_reply.hpp"

#include "proxy/http/response.hpp"

namespace proxy::doors {
namespace {

// A pattern for pages may match an archive too, and a changed byte would ruin that.
bool is_plain_text(const http::Response& reply) {
  const auto is_named = [&reply](Bytes word) { return reply.has_type(word); };
  return reply.combined("content-encoding").value_or("identity") == "identity" &&
         (reply.get(http::Name::ContentType).empty() ||
          std::ranges::any_of(std::array{"text/", "html", "json", "xml", "yaml"}, is_named));
}

}  // namespace

std::size_t RelinkedBody::read(Buffer into) {
  if (ready_.empty()) {
    unsettled_.append(into.data(), source_.read(into.first(std::min(into.size(), 2 * Channel::kReadBytes))));
    unsettled_.erase(0, links_.rewrite(unsettled_, source_.done(), ready_));
  }
  const std::size_t count = ready_.copy(into.data(), into.size());
  ready_.erase(0, count);
  given_ += count;
  return count;
}

std::optional<sites::Links> relink_head(std::string& text, http::ReplyHead& head, const MirrorVisit& visit,
                                        const http::Request& request, const Config& config) {
  using http::Name;
  http::Response reply;
  reply.gather(text + "\r\n");
  if (reply.parse(true)) return std::nullopt;
  const sites::Links downloads{mirror_list(config), visit.proxy, request.url.authority, visit.marking};
  // The client chooses for itself which credentials to send to these, as it would without us.
  const sites::Links services{mirror_list(config), visit.proxy, request.url.authority};

  // A hub's redirect describes the file, and its client stops there unless the link is to the same host. Here
  // every link is, so it is told of the file with no link.
  const auto size = request.is_head() && head.status / 100 == 3 && reply.has(Name::Location)
                        ? sdp::parse_decimal(reply.combined(visit.site->size_field).value_or(""), INT64_MAX)
                        : std::nullopt;
  text.clear();
  if (size) {
    head.status = reply.status = 200;
    reply.reason = "OK";
    head.length = size;
  }
  reply.append_status_line(text);
  for (const http::Field& field : reply.fields) {
    // The client would send a cookie to every mirrored host.
    if (field.id == Name::SetCookie || (size && field.id == Name::Location)) continue;
    if (field.id == Name::Location || field.id == Name::ContentLocation) {
      http::append(text, field.name, ": ", downloads.rewrite_reference(field.value), "\r\n");
    } else if (http::list_contains("link, www-authenticate", field.name) ||
               visit.site->link_fields.contains(field.name)) {
      http::append(text, field.name, ": ", services.rewrite_value(field.value), "\r\n");
    } else {
      http::append_field(text, field);
    }
  }
  if (!visit.has_links || head.status != 200 || !is_plain_text(reply)) return std::nullopt;
  head.length.reset();
  return visit.lists_services ? services : downloads;
}

}  // namespace proxy::doors
