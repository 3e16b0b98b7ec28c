// A way round the link, for bulk to a client on the same host.
//
// The server passes a descriptor, of a socket or a file, and the client says that it has it. A BypassData
// frame then stands for payload that the client reads from there. It spends credits as that payload would
// have, so rings, budgets and back-pressure work as ever, and the client can always afford to copy it all
// out.
#pragma once

#include <memory>

#include "sdp/base/pinned.hpp"
#include "sdp/protocol/wire.hpp"

namespace sdp {

// The descriptor, as the client has it.
class BypassSource : Pinned {
 public:
  virtual ~BypassSource() = default;
  // Fills all of `into`, or fails: the server announces only bytes that are there.
  [[nodiscard]] virtual bool read(std::uint64_t offset, Buffer into) = 0;
};

// One stream's, at either end.
struct Bypass {
  enum class Phase : std::uint8_t { None, Offered, Open, Withdrawn };

  Phase phase = Phase::Offered;
  std::optional<wire::Mid> must_send;
  Buffer reserved;  // Server: the body of the next BypassData.

  // Client: `unread` bytes wait at `offset`. They come after all that is in the stream's inbox.
  std::unique_ptr<BypassSource> source;
  std::uint64_t offset = 0;
  std::size_t unread = 0;
};

}  // namespace sdp
