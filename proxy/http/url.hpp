#pragma once

#include <optional>

#include "proxy/http/failure.hpp"

namespace proxy::http {

// Where a request is going.
struct Url {
  // "scheme://host:port/path", in lower case up to the path: one spelling for each resource, and the one that
  // goes upstream. A final dot stays, since without it DNS may complete the name. The views point into it.
  std::string key;
  Bytes origin;     // "scheme://host:port".
  Bytes host;       // No brackets, no final dot.
  Bytes endpoint;   // "host:port".
  Bytes path;       // With the query; empty for CONNECT.
  Bytes authority;  // For Host: the endpoint, less a default port.
  Bytes dns_name;   // The host, with its final dot if it has one.
  std::optional<Address> literal;
  std::uint16_t port = 0;
  bool has_path = false;
  bool secure = false;

  [[nodiscard]] Bytes scheme() const { return secure ? "https://" : "http://"; }
  // "http[s]://host[:port][/path]".
  std::optional<Failure> parse_absolute(Bytes target);
  // "host:port".
  std::optional<Failure> parse_authority(Bytes target);
  // The absolute URL that a reference such as a Location stands for; empty if it cannot be read.
  [[nodiscard]] std::string resolve(Bytes reference) const;
  // The key of a reference, if it is to this URL's own scheme, host and port; else empty.
  [[nodiscard]] std::string same_origin_key(Bytes reference) const;

 private:
  std::optional<Failure> assign(Bytes written, Bytes rest, std::uint16_t default_port);
};

}  // namespace proxy::http
