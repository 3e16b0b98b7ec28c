#include "proxy/http/response.hpp"

#include "proxy/http/syntax.hpp"

namespace proxy::http {
namespace {

Bytes take_line(Bytes& text) {
  const Bytes line = take_until(text, '\n');
  return line.ends_with('\r') ? line.substr(0, line.size() - 1) : line;
}

void append_without_controls(std::string& out, Bytes text) {
  for (const char c : text) out += is_control(c) && c != '\t' ? ' ' : c;
}

// "5", or "5, 5" from an origin that repeats itself.
bool merge_length(Bytes list, std::optional<std::uint64_t>& length) {
  for (bool first = true; first || !list.empty(); first = false) {
    const auto value = sdp::parse_decimal(take_member(list), INT64_MAX);
    if (!value || length.value_or(*value) != *value) return false;
    length = value;
  }
  return true;
}

// IANA's transfer codings, and its content codings, which servers also put here. "identity" changes nothing.
bool names_real_coding(Bytes list) {
  constexpr Bytes kRegistered =
      "chunked, compress, deflate, gzip, x-compress, x-gzip, aes128gcm, br, dcb, dcz, exi, pack200-gzip, "
      "zstd";
  while (!list.empty()) {
    Bytes coding = take_member(list);
    if (list_contains(kRegistered, trim(take_until(coding, ';')))) return true;
  }
  return false;
}

}  // namespace

std::optional<Failure> Response::parse(bool bodiless) {
  suspect_ = false;
  if (find_line_ends(*this).bare_cr) return bad_reply("the reply's head holds a bare CR");
  StartLine line;
  if (parse_head(*this, false, line) != nullptr || std::ranges::any_of(line.reason, is_control)) {
    if (auto failure = repair()) return failure;
    if (const char* problem = parse_head(*this, false, line))
      return bad_reply(join("the reply is malformed: ", problem));
  }
  status = line.status;
  reason = line.reason;
  if (line.major_version != 1 || !text.starts_with("HTTP/") || status < 100 || status > 999) {
    return bad_reply("the reply is not HTTP/1: it begins " + excerpt(Bytes(text).substr(0, text.find('\r'))));
  }
  keep_alive = !suspect_ && !has_member(Name::Connection, "close") &&
               (minor_version >= 1 || has_member(Name::Connection, "keep-alive"));
  return find_framing(bodiless);
}

// Rewrites the head as it should have been: CRLF line ends, no folds, no lines that are not fields, one
// length.
std::optional<Failure> Response::repair() {
  Bytes rest = text;
  Bytes first = take_line(rest);
  if (!first.starts_with("HTTP/1.")) return bad_reply("the reply is not HTTP/1: it begins " + excerpt(first));
  std::string clean(take_until(first, ' '));
  clean += ' ';
  append_without_controls(clean, trim(first));

  std::optional<std::uint64_t> length;
  bool coded = false;
  bool may_continue = false;
  bool after_framing = false;
  for (Bytes line = take_line(rest); !line.empty(); line = take_line(rest)) {
    if (line.front() == ' ' || line.front() == '\t') {
      if (after_framing) return bad_reply("the reply folds its Content-Length or Transfer-Encoding");
      if (may_continue) append_without_controls(clean += ' ', trim(line));
      continue;
    }
    const bool has_colon = line.find(':') != Bytes::npos;
    const Bytes name = trim(take_until(line, ':'));
    const Name id = has_colon ? classify(name) : Name::Other;
    after_framing = id == Name::ContentLength || id == Name::TransferEncoding;
    may_continue = has_colon && is_token(name);
    coded |= id == Name::TransferEncoding;
    if (id == Name::ContentLength) {
      if (!merge_length(line, length)) return bad_reply("the reply's Content-Length is not one number");
    } else if (may_continue) {
      append(clean, "\r\n", name, ": ");
      append_without_controls(clean, trim(line));
    }
  }
  // Transfer-Encoding overrides a length (RFC 9112, section 6.3).
  if (length && !coded) append(clean, "\r\nContent-Length: ", *length);
  suspect_ = length && coded;
  text = clean + "\r\n\r\n";
  return std::nullopt;
}

std::optional<Failure> Response::find_framing(bool bodiless) {
  declared_length.reset();
  for (const Field& field : fields) {
    if (field.id == Name::ContentLength && !merge_length(field.value, declared_length)) {
      return bad_reply("the reply's Content-Length is not one number");
    }
  }
  framing = {};
  if (bodiless || status < 200 || status == 204 || status == 304) return std::nullopt;
  if (!has(Name::TransferEncoding)) {
    framing = declared_length ? Framing{Framing::Length, *declared_length} : Framing{Framing::UntilClose};
  } else if (const auto codings = combined("transfer-encoding").value_or("");
             equals_ignoring_case(codings, "chunked")) {
    framing = {Framing::Chunked};
    keep_alive &= minor_version >= 1 && !declared_length;
  } else if (names_real_coding(codings)) {
    // We sent no TE, and passing these bytes on without the field would corrupt the body.
    return bad_reply("the reply's Transfer-Encoding " + excerpt(codings) + " is not supported");
  } else {
    framing = {Framing::UntilClose};
  }
  keep_alive &= framing.kind != Framing::UntilClose;
  return std::nullopt;
}

}  // namespace proxy::http
