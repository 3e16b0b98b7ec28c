// What a reply means for the bytes that were asked for. No I/O.
#pragma once

#include "proxy/http/request.hpp"
#include "proxy/rfc9111/version.hpp"

namespace proxy::fill {

enum class Verdict : std::uint8_t {
  HasOurRange,
  IgnoresRanges,  // It has the whole.
  OtherVersion,
  TryLater,
  Forbidden,  // A signature may cover the range without saying so.
  Refused,
  Referred,  // By an owner, to the relays.
};

struct Reply {
  Verdict verdict = Verdict::Refused;
  rfc9111::Part part;
  Duration pause{};  // That it asks for before the next try.
};

struct Asked {
  const http::Request& request;
  rfc9111::Version version;
  std::uint64_t first = 0;
  std::uint64_t end = 0;
  bool as_it_is = false;  // With the request's own range, if it has one.
};

// By Retry-After, up to a minute.
Duration pause_asked_by(const http::Response& reply, std::time_t now);
Reply judge(const Asked& asked, const http::Response& reply, std::time_t now);

}  // namespace proxy::fill
