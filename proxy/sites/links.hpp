// Points the links in a reply at the mirror, so that a client which came in by it stays there.
#pragma once

#include "proxy/access/policy.hpp"
#include "proxy/http/url.hpp"
#include "proxy/sites/site.hpp"

namespace proxy::sites {

inline constexpr Bytes kMirrorPath = "/mirror/";
// To a client all mirrored hosts are one, so it would carry its credentials along any link. This, after the
// host, has us drop them.
inline constexpr Bytes kAnonymousMark = "/.anonymous";

// Which hosts the mirror is open to.
struct MirrorList {
  // Null if it is not.
  [[nodiscard]] const Site* site_for(const http::Url& url) const;

  const Sites& sites;
  const std::vector<access::PortRange>& more_ports;  // Besides 443.
};

struct Links {
  enum class Marking : std::uint8_t {
    None,
    OtherHosts,  // The request had credentials for its own.
    All,         // It had some for a host before that.
  };

  // The part of a link that is rewritten is at most this long.
  static constexpr std::size_t kHeadBytesMax = 320;

  // Appends `text` to `out`, and returns how much of it that was: unless it is the `last`, a link may be cut.
  std::size_t rewrite(Bytes text, bool last, std::string& out) const;
  // Of a field such as Location, which may be relative.
  [[nodiscard]] std::string rewrite_reference(Bytes reference) const;
  // Of a field that has links among other things.
  [[nodiscard]] std::string rewrite_value(Bytes value) const;

  MirrorList list;
  Bytes proxy;      // As the client names it: "host:port".
  Bytes authority;  // Where the reply is from.
  Marking marking = Marking::None;

 private:
  [[nodiscard]] std::string path_to(Bytes target) const;
};

}  // namespace proxy::sites
