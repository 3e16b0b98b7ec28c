// What became of one request, for the counters and the access log.
#pragma once

#include <array>

#include "proxy/config/config.hpp"

namespace proxy::log {

enum class CacheResult : std::uint8_t {
  Bypass,
  Miss,
  Hit,
  Collapsed,
  Revalidated,
  Changed,
  Stale,
  Granted,
  FromPin,
  FromMember
};
inline constexpr std::array<Bytes, 10> kCacheResultNames{
    "bypass", "miss", "hit", "collapsed", "revalidated", "changed", "stale", "granted", "pinned", "member"};

struct Record {
  Address client;
  Transport transport = Transport::Tcp;
  std::int64_t end_ms = 0;
  Duration elapsed{};
  int status = 0;
  std::uint64_t bytes_sent = 0;
  std::uint64_t bytes_received = 0;
  CacheResult cache = CacheResult::Bypass;

  bool denied = false;
  bool aborted = false;
  bool via_parent = false;
  std::optional<Address> upstream;
  Bytes method;
  Bytes scheme = "http://";
  Bytes authority;  // Empty if the URL could not be read: it might hold a password.
  Bytes path;
  Bytes user;
  Bytes content_type;
  Bytes protected_by;
  Bytes failure_kind;  // Of an error page of ours; see http::Failure.
  Bytes rule;
};

// Appends one line. It has no field that could hold a credential, but for the query string if that is asked
// for.
void append_line(std::string& out, const Record& record, const Config::Log& config);

}  // namespace proxy::log
