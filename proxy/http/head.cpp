#include "proxy/http/head.hpp"

#include <array>
#include <cstring>

namespace proxy::http {
namespace {

// In the order of Name.
constexpr std::array<Bytes, 37> kSpellings{"",
                                           "age",
                                           "authorization",
                                           "cache-control",
                                           "connection",
                                           "content-length",
                                           "content-location",
                                           "content-range",
                                           "content-type",
                                           "cookie",
                                           "date",
                                           "etag",
                                           "expect",
                                           "expires",
                                           "host",
                                           "if-match",
                                           "if-modified-since",
                                           "if-none-match",
                                           "if-range",
                                           "if-unmodified-since",
                                           "keep-alive",
                                           "last-modified",
                                           "location",
                                           "max-forwards",
                                           "pragma",
                                           "proxy-authenticate",
                                           "proxy-authentication-info",
                                           "proxy-authorization",
                                           "proxy-connection",
                                           "range",
                                           "set-cookie",
                                           "te",
                                           "transfer-encoding",
                                           "upgrade",
                                           "vary",
                                           "via",
                                           "x-forwarded-for"};
static_assert(kSpellings[static_cast<std::size_t>(Name::XForwardedFor)] == "x-forwarded-for");

constexpr std::size_t kSlots = 256;
constexpr std::size_t slot_of(Bytes name) {
  return ((name.size() * 31) + (static_cast<std::size_t>(to_lower(name.front())) * 7) +
          static_cast<std::size_t>(to_lower(name.back()))) %
         kSlots;
}

// In any letter case. Eight bytes at a time, since every field comes this way.
bool is_spelt(Bytes name, Bytes lower) {
  if (name.size() != lower.size() || name.size() < 8) return std::ranges::equal(name, lower, {}, to_lower);
  const auto is_same_at = [&](std::size_t at) {
    std::uint64_t given = 0;
    std::uint64_t wanted = 0;
    std::memcpy(&given, name.data() + at, 8);
    std::memcpy(&wanted, lower.data() + at, 8);
    const std::uint64_t case_bits_of_letters = (wanted & 0x4040404040404040) >> 1;
    return (given | case_bits_of_letters) == wanted;
  };
  for (std::size_t at = 0; at + 8 < name.size(); at += 8) {
    if (!is_same_at(at)) return false;
  }
  return is_same_at(name.size() - 8);
}

constexpr auto kTable = [] {
  std::array<Name, kSlots> table{};
  for (std::size_t index = 1; index < kSpellings.size(); ++index) {
    std::size_t slot = slot_of(kSpellings[index]);
    while (table[slot] != Name::Other) slot = (slot + 1) % kSlots;
    table[slot] = static_cast<Name>(index);
  }
  return table;
}();

}  // namespace

Name classify(Bytes name) {
  if (name.empty()) return Name::Other;
  for (std::size_t slot = slot_of(name); kTable[slot] != Name::Other; slot = (slot + 1) % kSlots) {
    if (is_spelt(name, kSpellings[static_cast<std::size_t>(kTable[slot])])) return kTable[slot];
  }
  return Name::Other;
}

std::size_t Head::gather(Bytes input) {
  // RFC 9112 asks that blank lines before a message be ignored.
  const std::size_t blank = text.empty() ? std::min(input.find_first_not_of("\r\n"), input.size()) : 0;
  // Copied before it is searched, because a local client can rewrite its input as we read.
  const std::size_t before = text.size();
  text.append(input.substr(blank));
  const Bytes all = text;
  for (auto at = all.find('\n', before); at != Bytes::npos; at = all.find('\n', at + 1)) {
    ++line_count_;
    complete_ = (at >= 1 && all[at - 1] == '\n') || (at >= 2 && all[at - 1] == '\r' && all[at - 2] == '\n');
    if (!complete_) continue;
    text.resize(at + 1);
    break;
  }
  return blank + text.size() - before;
}

void Head::clear() {
  text.clear();
  fields.clear();
  present = {};
  framing = {};
  minor_version = 1;
  line_count_ = 0;
  keep_alive = complete_ = false;
}

Bytes Head::get(Name name) const {
  return has(name) ? std::ranges::find(fields, name, &Field::id)->value : Bytes{};
}

std::size_t Head::count(Name name) const {
  return has(name) ? std::ranges::count(fields, name, &Field::id) : 0;
}

bool Head::has_member(Name name, Bytes member) const {
  return has(name) && std::ranges::any_of(fields, [&](const Field& field) {
           return field.id == name && list_contains(field.value, member);
         });
}

std::optional<std::string> Head::combined(Bytes name) const {
  std::optional<std::string> all;
  for (const Field& field : fields) {
    if (!equals_ignoring_case(field.name, name)) continue;
    all ? append(*all, ", ", field.value) : append(all.emplace(), field.value);
  }
  return all;
}

void Head::append_fields(std::string& out, NameSet omitted) const {
  for (const Field& field : fields) {
    if (!field.hop_by_hop && !omitted.has(field.id)) append_field(out, field);
  }
}

}  // namespace proxy::http
