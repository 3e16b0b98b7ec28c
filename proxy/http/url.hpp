#pragma once

#include <optional>

#include "proxy/http/failure.hpp"

namespace proxy::http {

// Where a request is going.
struct Url {
  // "http://host:port/path", in lower case up to the path: one spelling for each resource.
  // The views below, but for `authority`, point into it.
  std::string key;
  Bytes host;       // No brackets, no final dot.
  Bytes endpoint;   // "host:port".
  Bytes path;       // With the query; empty for CONNECT.
  Bytes authority;  // As the client wrote it, for Host.
  std::optional<Address> literal;
  std::uint16_t port = 0;
  bool has_path = false;

  // "http://host[:port][/path]".
  std::optional<Failure> parse_absolute(Bytes target);
  // "host:port".
  std::optional<Failure> parse_authority(Bytes target);

 private:
  std::optional<Failure> assign(Bytes written, Bytes rest, std::uint16_t default_port);
};

}  // namespace proxy::http
