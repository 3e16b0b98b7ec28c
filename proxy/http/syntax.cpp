#include "proxy/http/syntax.hpp"

#include <llhttp.h>

#include <span>

namespace proxy::http {
namespace {

struct Parse {
  Head& head;
  StartLine& line;
  bool finished = false;
};

Parse& parse_of(llhttp_t* parser) { return *static_cast<Parse*>(parser->data); }

int on_field_name(llhttp_t* parser, const char* at, std::size_t size) {
  Head& head = parse_of(parser).head;
  const Bytes name(at, size);
  // Some versions of llhttp let a space before the colon pass.
  if (head.fields.size() == Head::kFieldsMax || name.empty() || name.find(' ') != Bytes::npos)
    return HPE_USER;
  const Name id = classify(name);
  head.fields.push_back({name, {}, id, kHopByHop.has(id)});
  head.present.add(id);
  return HPE_OK;
}

int on_field_value(llhttp_t* parser, const char* at, std::size_t size) {
  Field& field = parse_of(parser).head.fields.back();
  // A second piece, or one that starts on a later line, is a folded value.
  if (field.value.data() != nullptr || (size > 0 && Bytes(field.name.end(), at).find('\n') != Bytes::npos))
    return HPE_USER;
  while (size > 0 && (at[size - 1] == ' ' || at[size - 1] == '\t')) --size;
  field.value = {at, size};
  return HPE_OK;
}

const llhttp_settings_t& callbacks() {
  static const llhttp_settings_t settings = [] {
    llhttp_settings_t made;
    llhttp_settings_init(&made);
    made.on_url = [](llhttp_t* parser, const char* at, std::size_t size) {
      parse_of(parser).line.target = {at, size};
      return 0;
    };
    made.on_status = [](llhttp_t* parser, const char* at, std::size_t size) {
      parse_of(parser).line.reason = {at, size};
      return 0;
    };
    made.on_header_field = on_field_name;
    made.on_header_value = on_field_value;
    made.on_headers_complete = [](llhttp_t* parser) {
      parse_of(parser).finished = true;
      return static_cast<int>(HPE_PAUSED);
    };
    return made;
  }();
  return settings;
}

bool names_no_field(Bytes option) {
  return equals_ignoring_case(option, "close") || equals_ignoring_case(option, "keep-alive");
}

void mark_connection_options(Head& head) {
  for (const Field& connection : head.fields) {
    if (connection.id != Name::Connection || names_no_field(connection.value)) continue;
    for (Bytes list = connection.value; !list.empty();) {
      const Bytes option = take_member(list);
      if (names_no_field(option)) continue;
      for (Field& field : head.fields) field.hop_by_hop |= equals_ignoring_case(field.name, option);
    }
  }
}

const char* run_llhttp(Head& head, bool request, StartLine& line) {
  constexpr std::size_t kConnectionBytesMax = 1024;
  constexpr std::size_t kMethodBytesMax = 64;
  head.fields.clear();
  head.present = {};
  line = {};
  Parse parse{head, line};
  llhttp_t parser;
  llhttp_init(&parser, request ? HTTP_REQUEST : HTTP_RESPONSE, &callbacks());
  parser.data = &parse;
  Bytes text = head.text;
  if (request && !text.starts_with("GET ") && !text.starts_with("CONNECT ")) {
    // Any token is a method, but llhttp takes only those that it lists. So it is shown another.
    const Bytes method = text.substr(0, text.find(' '));
    if (!is_token(method) && !text.empty()) return "the method is not a token";
    if (method.size() > kMethodBytesMax) return "the method is longer than 64 bytes";
    llhttp_execute(&parser, "GET", 3);
    text.remove_prefix(method.size());
  }
  const llhttp_errno_t error = llhttp_execute(&parser, text.data(), text.size());
  if (error == HPE_USER) {
    return head.fields.size() == Head::kFieldsMax ? "more than 1024 header fields"
                                                  : "a header field is folded, or has a space in its name";
  }
  if (!parse.finished) {
    if (error != HPE_OK) return llhttp_get_error_reason(&parser);
    return head.complete() ? "the head ends too soon" : nullptr;
  }
  line.status = parser.status_code;
  line.major_version = parser.http_major;
  head.minor_version = parser.http_minor;
  if (!head.has(Name::Connection)) return nullptr;
  // Each option is compared with each field, so their number must be small.
  std::size_t option_bytes = 0;
  for (const Field& field : head.fields)
    option_bytes += field.id == Name::Connection ? field.value.size() : 0;
  if (option_bytes > kConnectionBytesMax) return "Connection is longer than 1024 bytes";
  mark_connection_options(head);
  return nullptr;
}

}  // namespace

LineEnds find_line_ends(const Head& head) {
  const Bytes text = head.text;
  std::size_t pairs = 0;
  // A CR at the very end may yet get its LF.
  for (auto at = text.find('\r'); at < text.size() - 1; at = text.find('\r', at + 2), ++pairs) {
    if (text[at + 1] != '\n') return {.bare_cr = true};
  }
  return {.crlf = pairs > 0, .bare_lf = pairs < head.line_count()};
}

const char* parse_head(Head& head, bool request, StartLine& line) {
  const char* problem = run_llhttp(head, request, line);
  if (problem == nullptr || !request) return problem;
  // Clients send raw UTF-8 in a URL, which llhttp refuses since version 9. So it is shown letters in their
  // place.
  const std::string first_line = head.text.substr(0, head.text.find('\n'));
  const auto is_past_ascii = [](char c) { return static_cast<unsigned char>(c) > 0x7F; };
  const auto target_at = std::min(first_line.find(' '), first_line.size());
  std::ranges::replace_if(std::span(head.text).first(first_line.size()).subspan(target_at), is_past_ascii,
                          'x');
  problem = run_llhttp(head, request, line);
  std::ranges::copy(first_line, head.text.begin());
  return problem;
}

}  // namespace proxy::http
