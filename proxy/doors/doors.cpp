#include "proxy/doors/doors.hpp"

#include <boost/algorithm/string/replace.hpp>

#include "proxy/sites/key.hpp"

namespace proxy::doors {
namespace {

using http::Name;

Result<> retarget(http::Request& request, Bytes url,
                  const std::function<bool(const http::Field&)>& is_dropped, Bytes more_fields) {
  std::string text = http::join(request.method, " ", url, " HTTP/1.", request.minor_version, "\r\n");
  for (const http::Field& field : request.fields) {
    if (!is_dropped(field)) http::append_field(text, field);
  }
  http::append(text, more_fields, "\r\n");
  request.clear();
  request.gather(text);
  if (auto failure = request.parse()) return std::move(*failure);
  return {};
}

// From the start of a mirror path. pip and apt escape its colon.
std::string take_authority(Bytes& path) {
  path.remove_prefix(sites::kMirrorPath.size());
  const std::string written(path.substr(0, path.find_first_of("/?#")));
  path.remove_prefix(written.size());
  return boost::ireplace_first_copy(written, "%3A", ":");
}

// A client that has both a proxy and a mirror set sends the mirror's whole URL.
bool names_our_mirror(const http::Url& url, const Config& config) {
  const auto is_ours = [&url](const ListenSpec& listener) { return listener.address.port == url.port; };
  return std::ranges::any_of(config.server.listen, is_ours) && url_behind_mirror(url, config);
}

// True if it was there.
bool take_anonymous_mark(Bytes& path) {
  const bool is_marked = path.substr(0, path.find_first_of("/?#", 1)) == sites::kAnonymousMark;
  if (is_marked) path.remove_prefix(sites::kAnonymousMark.size());
  return is_marked;
}

Result<MirrorVisit> enter_with_path(http::Request& request, const Config& config, Bytes proxy, Bytes path) {
  const std::string authority = take_authority(path);
  const bool anonymous = take_anonymous_mark(path);
  http::Url url;
  if (auto failure = url.parse_absolute(http::join("https://", authority, path))) return std::move(*failure);
  MirrorVisit visit{std::string(proxy), mirror_list(config).site_for(url)};
  if (visit.site == nullptr) {
    return http::denied(
        sites::site_of(config.sites, url.host) == nullptr
            ? http::join(url.host, " is not mirrored, as it is not under [[sites]]")
            : http::join("port ", url.port, " is not mirrored, as it is not in access.connect_ports"));
  }
  const sites::Site& site = *visit.site;
  const auto is_credential = [&site](const http::Field& field) {
    return !field.hop_by_hop && sites::is_credential(site, field.name);
  };
  if (std::ranges::any_of(request.fields, is_credential))
    visit.marking = anonymous ? sites::Links::Marking::All : sites::Links::Marking::OtherHosts;
  const std::string bare_path = sites::BareUrl(site, url).path;
  visit.lists_services = site.service_paths.matches(bare_path);
  visit.has_links = visit.lists_services || site.link_paths.matches(bare_path);

  Bytes rest = url.key;
  const Bytes up_to_query = http::take_until(rest, '?');
  std::string query(rest);
  if (sites::erase_parameters(query, site.dropped_parameters))
    url.key = http::join(up_to_query, query.empty() ? "" : "?", query);
  // Links can be found only in plain text. Range stays, since to Xet it says which part of a file to list.
  const auto is_dropped = [&](const http::Field& field) {
    return (anonymous && is_credential(field)) || http::equals_ignoring_case(field.name, "referer") ||
           (visit.has_links && http::equals_ignoring_case(field.name, "accept-encoding"));
  };
  const Result<> done =
      retarget(request, url.key, is_dropped, visit.has_links ? "Accept-Encoding: identity\r\n" : "");
  if (!done) return done.error();
  return visit;
}

}  // namespace

std::optional<std::string> url_behind_mirror(const http::Url& url, const Config& config) {
  if (url.secure || !url.path.starts_with(sites::kMirrorPath)) return std::nullopt;
  Bytes path = url.path;
  const std::string authority = take_authority(path);
  const sites::Site* site =
      sites::site_of(config.sites, http::lowered(authority.substr(0, authority.find(':'))));
  if (site == nullptr) return std::nullopt;
  take_anonymous_mark(path);
  const std::string_view up_to_query = http::take_until(path, '?');
  std::string query(path);
  sites::erase_parameters(query, site->dropped_parameters);
  return http::join("https://", authority, up_to_query, query.empty() ? "" : "?", query);
}

bool is_for_the_mirror(const http::Request& request, const Config& config) {
  if (request.target.starts_with('/'))
    return request.target.starts_with(sites::kMirrorPath) && !request.is_connect();
  if (config.sites.empty() || request.target.find(sites::kMirrorPath) == Bytes::npos) return false;
  http::Url url;
  return !url.parse_absolute(request.target) && names_our_mirror(url, config);
}

Result<MirrorVisit> enter_by_mirror(http::Request& request, const Config& config) {
  const Bytes host = request.get(Name::Host);
  const bool has_only_path = request.target.starts_with('/');
  http::Url own;
  if (own.parse_absolute(has_only_path ? http::join("http://", host, request.target)
                                       : std::string(request.target)) ||
      (has_only_path && host.find_first_of("/?#") != Bytes::npos))
    return http::bad_request("the mirror needs a Host field that names this proxy");
  return enter_with_path(request, config, own.authority, own.path);
}

Result<> ask_in_full(http::Request& request) {
  const std::string signed_fields =
      http::lowered(http::join(request.get(Name::Authorization), request.target));
  const auto is_dropped = [&signed_fields](const http::Field& field) {
    return http::list_contains("if-none-match, if-modified-since, accept-encoding", field.name) &&
           signed_fields.find(http::lowered(field.name)) == std::string::npos;
  };
  const bool keeps_coding = signed_fields.find("accept-encoding") != std::string::npos;
  if (!request.is_get() && !request.is_head()) return {};
  return retarget(request, std::string(request.target), is_dropped,
                  keeps_coding ? "" : "Accept-Encoding: identity\r\n");
}

Result<> enter_by_interception(http::Request& request, const Interception& interception) {
  if (request.is_connect())
    return http::bad_request("this connection is intercepted, so it cannot carry a CONNECT");
  const bool has_only_path = request.target.starts_with('/') || request.target == "*";
  const std::string target = has_only_path ? http::join("https://", interception.endpoint,
                                                        request.target == "*" ? "" : request.target)
                                           : std::string(request.target);
  http::Url url;
  if (auto failure = url.parse_absolute(target)) return std::move(*failure);
  // Some clients leave the port out of Host.
  const Bytes host = request.get(Name::Host);
  const bool host_agrees = !request.has(Name::Host) || http::equals_ignoring_case(host, url.endpoint) ||
                           http::equals_ignoring_case(host, url.dns_name) ||
                           http::equals_ignoring_case(host, url.host);
  if (!url.secure || url.endpoint != interception.endpoint || !host_agrees)
    return http::bad_request(http::join("this connection was opened to ", interception.endpoint,
                                        ", and the request names another host"),
                             421);
  const auto is_login = [](const http::Field& field) { return field.id == Name::ProxyAuthorization; };
  return retarget(request, target, is_login, interception.login_field);
}

}  // namespace proxy::doors
