#include "proxy/http/url.hpp"

#include "proxy/http/text.hpp"

namespace proxy::http {
namespace {

Failure wrong_scheme(Bytes target) {
  const auto end = target.find("://");
  if (target.starts_with('/') || end == Bytes::npos) {
    return bad_request(
        "this is a forward proxy: the request needs a whole URL such as http://host/path, not " +
        excerpt(target));
  }
  return bad_request("the scheme " + excerpt(target.substr(0, end)) +
                     " is not supported: use http://, https://, or a CONNECT tunnel");
}

}  // namespace

std::optional<Failure> Url::parse_absolute(Bytes target) {
  secure = target.size() > 4 && to_lower(target[4]) == 's';
  if (!target.starts_with(scheme()) && !equals_ignoring_case(target.substr(0, scheme().size()), scheme()))
    return wrong_scheme(target);
  Bytes rest = target.substr(scheme().size());
  rest = rest.substr(0, rest.find('#'));
  const Bytes written(rest.begin(), std::ranges::find_if(rest, [](char c) { return c == '/' || c == '?'; }));
  rest.remove_prefix(written.size());
  if (written.ends_with(':') && rest.starts_with("//"))
    return bad_request("the URL has its scheme twice: " + excerpt(target));
  if (auto failure = assign(written, rest, secure ? 443 : 80)) return failure;
  has_path = !rest.empty();
  return std::nullopt;
}

std::optional<Failure> Url::parse_authority(Bytes target) {
  secure = false;
  if (auto failure = assign(target, {}, 0)) return failure;
  path = {};
  return std::nullopt;
}

std::optional<Failure> Url::assign(Bytes written, Bytes rest, std::uint16_t default_port) {
  if (written.find('@') != Bytes::npos)
    return bad_request("a URL may not hold a user name or password; send an Authorization field");
  const bool bracketed = written.starts_with('[');
  const auto colon = written.find(':', bracketed ? written.find(']') : 0);
  const Bytes port_text = colon == Bytes::npos ? Bytes{} : written.substr(colon + 1);
  const auto number =
      port_text.empty() ? default_port : sdp::parse_decimal(port_text, UINT16_MAX).value_or(0);
  if (number == 0) return bad_request(excerpt(written) + " needs a port from 1 to 65535");
  port = static_cast<std::uint16_t>(number);

  Bytes name = written.substr(0, colon);
  if (bracketed) {
    const bool plausible =
        name.ends_with(']') && name.find('%') == Bytes::npos && name.find(':') != Bytes::npos;
    literal = plausible ? Address::parse_ip(name.substr(1, name.size() - 2), port) : std::nullopt;
    if (!literal) return bad_request(excerpt(name) + " is not an IPv6 address");
  } else {
    const Bytes bare = name.substr(0, name.size() - (name.ends_with('.') ? 1 : 0));
    if (!is_host_name(bare)) return bad_request(excerpt(bare) + " is not a host name");
    literal = is_digit(bare.back()) ? Address::parse_ip(bare, port) : std::nullopt;
    if (literal) name = bare;
  }

  const std::size_t name_at = scheme().size();
  key.assign(scheme()).append(name);
  std::ranges::transform(Bytes(key).substr(name_at), &key[name_at], to_lower);
  append(key, ":", port);
  const std::size_t path_at = key.size();
  if (!rest.starts_with('/')) key += '/';
  key.append(rest);

  const Bytes all = key;
  dns_name = bracketed ? all.substr(name_at + 1, name.size() - 2) : all.substr(name_at, name.size());
  host = dns_name.substr(0, dns_name.size() - (dns_name.ends_with('.') ? 1 : 0));
  origin = all.substr(0, path_at);
  endpoint = origin.substr(name_at);
  path = all.substr(path_at);
  authority = port == default_port ? endpoint.substr(0, name.size()) : endpoint;
  return std::nullopt;
}

}  // namespace proxy::http
