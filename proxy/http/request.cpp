#include "proxy/http/request.hpp"

#include "proxy/http/credentials.hpp"
#include "proxy/http/syntax.hpp"

namespace proxy::http {
namespace {

std::string with_crlf(Bytes text) {
  std::string result;
  for (const char c : text) {
    if (c == '\n') result += '\r';
    result += c;
  }
  return result;
}

// LF throughout, as scripts send it, can be read only one way. A mixture cannot.
const char* problem_with(LineEnds ends) {
  if (ends.bare_cr) return "a line holds a bare CR";
  return ends.crlf && ends.bare_lf ? "some lines end in LF, and others in CRLF" : nullptr;
}

}  // namespace

void Request::clear() {
  Head::clear();
  method = target = url.origin = url.host = url.dns_name = url.endpoint = url.path = url.authority = {};
  url.key.clear();
  stored_as.clear();
  is_protected = false;
  is_immutable = overrides_no_store = follows_redirect = false;
  forwarded_for.clear();
}

Failure Request::malformed(const char* problem) const {
  if (Bytes(text).starts_with("\x16\x03")) {
    return bad_request(
        "this is a TLS handshake, but the proxy port speaks plain HTTP: name the proxy as http://, not "
        "https://");
  }
  // When the URL is at fault, our own reading of it says more than the parser's.
  Bytes line = text;
  line = line.substr(0, line.find_first_of("\r\n"));
  const Bytes verb = take_until(line, ' ');
  if (const auto end = line.rfind(" HTTP/"); end != Bytes::npos && verb != "CONNECT") {
    if (auto failure = Url{}.parse_absolute(line.substr(0, end))) return *failure;
  }
  return bad_request(join("the request is malformed: ", problem), fields.size() == kFieldsMax ? 431 : 400);
}

std::optional<Failure> Request::check_start() {
  const LineEnds ends = find_line_ends(*this);
  if (const char* problem = problem_with(ends)) return malformed(problem);
  if (ends.bare_lf) {
    Request copy;
    copy.gather(with_crlf(text));
    return copy.check_start();
  }
  StartLine line;
  const char* problem = parse_head(*this, true, line);
  return problem != nullptr ? std::optional(malformed(problem)) : std::nullopt;
}

std::optional<Failure> Request::parse() {
  const LineEnds ends = find_line_ends(*this);
  if (const char* problem = problem_with(ends)) return malformed(problem);
  if (ends.bare_lf) text = with_crlf(text);
  StartLine line;
  if (const char* problem = parse_head(*this, true, line)) return malformed(problem);
  method = Bytes(text).substr(0, text.find(' '));
  target = line.target;
  if (line.major_version != 1 || !Bytes(target.end(), text.data() + text.size()).starts_with(" HTTP/")) {
    return bad_request("only HTTP/1.0 and HTTP/1.1 are spoken here", 505);
  }
  if (std::ranges::any_of(target, is_control)) return bad_request("the URL holds a control character");
  if (count(Name::Host) > 1) return bad_request("the request has more than one Host field");
  const auto says = [this](Bytes option) {
    return has_member(Name::Connection, option) || has_member(Name::ProxyConnection, option);
  };
  keep_alive = !says("close") && (minor_version >= 1 || says("keep-alive"));
  return find_framing();
}

std::optional<Failure> Request::find_framing() {
  if (has(Name::TransferEncoding)) {
    if (has(Name::ContentLength))
      return bad_request("the request has both Transfer-Encoding and Content-Length");
    if (minor_version == 0) return bad_request("an HTTP/1.0 request may not have Transfer-Encoding");
    if (count(Name::TransferEncoding) > 1 || !equals_ignoring_case(get(Name::TransferEncoding), "chunked")) {
      return bad_request("the only Transfer-Encoding supported is a single \"chunked\"");
    }
    framing = {Framing::Chunked};
  } else if (has(Name::ContentLength)) {
    const auto length = sdp::parse_decimal(get(Name::ContentLength), INT64_MAX);
    if (!length || count(Name::ContentLength) > 1)
      return bad_request("Content-Length must be one decimal number");
    framing = {Framing::Length, *length};
  }
  if (is_connect() && framing.has_body()) return bad_request("a CONNECT request may not have a body");
  return std::nullopt;
}

void Request::replace_forwarded_for(const Address* client) {
  if (client != nullptr) {
    if (const auto earlier = as_forwarded("x-forwarded-for")) append(forwarded_for, *earlier, ", ");
    forwarded_for += client->ip_text();
  }
  for (Field& field : fields) field.hop_by_hop |= field.id == Name::XForwardedFor;
}

std::optional<std::string> Request::as_forwarded(Bytes name) const {
  if (!forwarded_for.empty() && classify(name) == Name::XForwardedFor) return forwarded_for;
  const bool dropped = std::ranges::any_of(fields, [name](const Field& field) {
    return field.hop_by_hop && equals_ignoring_case(field.name, name);
  });
  return dropped ? std::nullopt : combined(name);
}

bool logs_in_connection(Bytes value) {
  const Bytes scheme = take_until(value, ' ');
  return equals_ignoring_case(scheme, "NTLM") || equals_ignoring_case(scheme, "Negotiate");
}

bool Request::has_login() const {
  const auto is_login = [](const Field& field) {
    return field.id == Name::Other && !field.hop_by_hop && !is_harmless(field) &&
           looks_like_a_credential(field.name);
  };
  // A strict request with such a field has a protected key, unless its site vouches for the field.
  return has(Name::Authorization) || (!is_strict() && std::ranges::any_of(fields, is_login));
}

void Request::copy_from(const Request& other) {
  gather(other.text);
  parse();
  parse_url();
  stored_as = other.stored_as;
  is_protected = other.is_protected;
  is_immutable = other.is_immutable;
  overrides_no_store = other.overrides_no_store;
  follows_redirect = other.follows_redirect;
  forwarded_for = other.forwarded_for;
  for (std::size_t index = 0; index < fields.size(); ++index)
    fields[index].hop_by_hop = other.fields[index].hop_by_hop;
}

std::optional<Failure> Request::parse_url() {
  return is_connect() ? url.parse_authority(target) : url.parse_absolute(target);
}

}  // namespace proxy::http
