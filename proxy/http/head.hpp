// A message head: its text, and views into that text.
#pragma once

#include <optional>
#include <vector>

#include "proxy/http/text.hpp"

namespace proxy::http {

// The fields that the proxy acts on.
enum class Name : std::uint8_t {
  Other,
  Age,
  Authorization,
  CacheControl,
  Connection,
  ContentLength,
  ContentLocation,
  ContentRange,
  ContentType,
  Cookie,
  Date,
  ETag,
  Expect,
  Expires,
  Host,
  IfMatch,
  IfModifiedSince,
  IfNoneMatch,
  IfRange,
  IfUnmodifiedSince,
  KeepAlive,
  LastModified,
  Location,
  MaxForwards,
  Pragma,
  ProxyAuthenticate,
  ProxyAuthenticationInfo,
  ProxyAuthorization,
  ProxyConnection,
  Range,
  SetCookie,
  Te,
  TransferEncoding,
  Upgrade,
  Vary,
  Via,
  XForwardedFor,
};

Name classify(Bytes name);

class NameSet {
 public:
  constexpr NameSet() = default;
  constexpr NameSet(std::initializer_list<Name> names) {
    for (const Name name : names) add(name);
  }
  constexpr void add(Name name) { bits_ |= std::uint64_t{1} << static_cast<unsigned>(name); }
  [[nodiscard]] constexpr bool has(Name name) const {
    return (bits_ >> static_cast<unsigned>(name) & 1) != 0;
  }
  [[nodiscard]] constexpr bool overlaps(NameSet other) const { return (bits_ & other.bits_) != 0; }
  constexpr NameSet operator|(NameSet other) const {
    other.bits_ |= bits_;
    return other;
  }

 private:
  std::uint64_t bits_ = 0;
};

// Never passed on: they describe one connection, or its framing, which we write afresh.
inline constexpr NameSet kHopByHop{Name::Connection,
                                   Name::KeepAlive,
                                   Name::ProxyAuthenticate,
                                   Name::ProxyAuthenticationInfo,
                                   Name::ProxyAuthorization,
                                   Name::ProxyConnection,
                                   Name::Te,
                                   Name::TransferEncoding,
                                   Name::Upgrade,
                                   Name::ContentLength};

struct Field {
  Bytes name;
  Bytes value;
  Name id = Name::Other;
  bool hop_by_hop = false;  // By its nature, or because Connection names it.
};

struct Framing {
  enum Kind : std::uint8_t { None, Length, Chunked, UntilClose };
  Kind kind = None;
  std::uint64_t length = 0;

  [[nodiscard]] bool has_body() const { return kind != None && (kind != Length || length > 0); }
};

class Head : Pinned {
 public:
  static constexpr std::size_t kFieldsMax = 1024;

  // Appends input up to the blank line that ends the head, and returns how much it took.
  std::size_t gather(Bytes input);
  [[nodiscard]] bool complete() const { return complete_; }
  [[nodiscard]] std::size_t line_count() const { return line_count_; }
  void clear();
  [[nodiscard]] std::size_t memory_bytes() const {
    return text.capacity() + (fields.capacity() * sizeof(Field));
  }

  [[nodiscard]] bool has(Name name) const { return present.has(name); }
  // The first field of that name; empty if there is none.
  [[nodiscard]] Bytes get(Name name) const;
  [[nodiscard]] std::size_t count(Name name) const;
  [[nodiscard]] bool has_member(Name name, Bytes member) const;
  // All fields of that name as one list; unset if there is none.
  [[nodiscard]] std::optional<std::string> combined(Bytes name) const;
  // Appends the end-to-end fields, but for `omitted`.
  void append_fields(std::string& out, NameSet omitted = {}) const;

  std::string text;
  std::vector<Field> fields;
  NameSet present;
  Framing framing;
  unsigned minor_version = 1;
  bool keep_alive = false;

 private:
  bool complete_ = false;
  std::size_t line_count_ = 0;
};

inline void append_field(std::string& out, const Field& field) {
  // Most fields were spelt as we would spell them, and are copied in one piece.
  if (const char* after = field.name.end(); field.value.data() == after + 2 && after[1] == ' ') {
    out.append(field.name.data(), field.name.size() + 2 + field.value.size());
  } else {
    append(out, field.name, ": ", field.value);
  }
  out.append("\r\n");
}

}  // namespace proxy::http
