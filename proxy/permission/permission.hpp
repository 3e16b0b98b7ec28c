// Whether a client may read bytes that a credential fetched. Only the origin can say so, about that client's
// own request: these functions say what to ask it and what its answer proves. They do no I/O.
#pragma once

#include "proxy/http/request.hpp"
#include "proxy/http/response.hpp"
#include "proxy/sites/site.hpp"

namespace proxy::permission {

// One version of an object.
struct Version {
  const http::Response& head;  // As for the whole of it.
  Bytes validator;
  std::optional<std::uint64_t> length;
};

struct Span {
  std::uint64_t first = 0;
  std::uint64_t end = 0;
};

// The bytes that the request would be sent. Unset if there are none, or their end is not known.
std::optional<Span> wanted_span(const http::Request& request, const Version& version);

// Whether the request must reach the origin with the Range that it has.
bool has_signed_range(const sites::Site& site, const http::Request& request);
// Single bytes, each of which the origin must give to the request. Empty if it must go as it is.
std::vector<std::uint64_t> bytes_to_probe(const sites::Site& site, const http::Request& request, Span wanted);
// Whether a request that goes as it is may be made conditional, so that a 304 stands for the body.
bool may_ask_conditionally(const sites::Site& site, const http::Request& request, const Version& version);

// Whether the origin, by this reply, gives those bytes of that very version.
bool gives(const http::Response& reply, const Version& version, Span span);
// Only for the answer to a condition that may_ask_conditionally() allowed.
bool confirms(const http::Response& reply, const Version& version);

// Whether the reply's body may be kept for others whom the origin gives the same version.
bool may_keep(const sites::Site& site, const http::Request& request, const http::Response& reply);
// What is kept of its head: enough to know the version again, and nothing about the client. Each client is
// sent the head that the origin gave to it.
std::string head_to_keep(const sites::Site& site, const http::Response& reply);

// Equal for two requests only if the origin has no ground to tell them apart.
std::string grant_key(const http::Request& request);

}  // namespace proxy::permission
