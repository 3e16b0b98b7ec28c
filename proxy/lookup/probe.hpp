// Asks the origin a small question in place of a request. permission/ chooses it, and judges the reply.
#pragma once

#include "proxy/context/context.hpp"
#include "proxy/permission/permission.hpp"

namespace proxy::lookup {

struct Probed {
  enum Kind : std::uint8_t { Unsettled, Confirmed, Refused };
  Kind kind = Unsettled;
  upstream::FetchPtr fetch;  // The last reply, unless it is unsettled.
  rfc9111::Slice slice;      // What it confirms.
};

permission::Version version_of(const store::Entry& entry);
// For the probe's HEAD, or its question about `position`.
Task<Result<upstream::FetchPtr>> send_probe(const Context& context, const permission::Probe& probe,
                                            std::uint64_t position);
// Whether the origin would give this request the stored version.
Task<Result<Probed>> probe_stored(const Context& context, const store::Entry& stored);

}  // namespace proxy::lookup
