// Whether a client may read bytes that a credential fetched. Only the origin can say so, about that client's
// own request: these functions say what to ask it and what its answer proves. They do no I/O.
#pragma once

#include "proxy/permission/signed_range.hpp"
#include "proxy/rfc9111/conditional.hpp"

namespace proxy::permission {

// One version of an object.
struct Version {
  const http::Response& head;  // As for the whole of it.
  Bytes validator;
  std::optional<std::uint64_t> length;
};

// What to ask the origin in place of a request, so that no body comes.
struct Probe {
  std::vector<std::uint64_t> positions;  // Single bytes, each of which it must give.
  bool by_head = false;                  // Or else this.
  bool refusal_stands = false;           // A refusal of the probe is one of the request.
  rfc9111::Slice slice;                  // What the client may be sent if all goes well.
};

// Unset if the request must go as it is.
std::optional<Probe> probe_for(const sites::Site& site, const http::Request& request, const Version& version);
// For an object that is not stored: one byte that the request wants, whose reply tells the version and
// length.
std::optional<Probe> scout_for(const sites::Site& site, const http::Request& request);

enum class Verdict : std::uint8_t {
  Yes,
  YesToAll,   // It ignores ranges, and has begun to send the whole.
  Refused,    // This is the client's reply.
  Unsettled,  // The request must go as it is.
};
bool is_refusal(const Probe& probe, const http::Response& reply);
// Of the reply to the probe's HEAD, or to its question about `position`.
Verdict judge(const Probe& probe, std::uint64_t position, const http::Response& reply,
              const Version& version);

// If a request that goes as it is may be made conditional: what a 304 then lets the client be sent.
std::optional<rfc9111::Slice> slice_for_a_304(const sites::Site& site, const http::Request& request,
                                              const Version& version);
bool confirms(const http::Response& reply, const Version& version);

// What a client may be sent for a reply to its request as it is. That is never more than the reply holds.
rfc9111::Slice slice_given(const http::Request& request, const http::Response& reply);
bool is_of_version(const http::Response& reply, const Version& version);

// Whether the reply's body may be kept for others whom the origin gives the same version.
bool may_keep(const sites::Site& site, const http::Request& request, const http::Response& reply);
// What is kept of its head: enough to know the version again, and nothing about the client. Each client is
// sent the head that the origin gave to it.
std::string head_to_keep(const sites::Site& site, const http::Response& reply);

// Equal for two requests only if the origin has no ground to tell them apart.
std::string grant_key(const http::Request& request);
// Equal for requests that are likely to count towards one limit: by host, credential and the path's first
// segment.
std::string quota_key(const http::Request& request);

}  // namespace proxy::permission
