// What comes on a link's Unix socket after the handshake: doorbells, and the descriptors of bypasses.
#pragma once

#include <vector>

#include "sdp/base/unique_fd.hpp"
#include "sdp/protocol/bypass.hpp"

namespace sdp::local {

void send_doorbell(int socket);
[[nodiscard]] bool send_descriptor(int socket, int descriptor);

class PassedDescriptors {
 public:
  // Empties the socket of up to this many packets.
  static constexpr std::size_t kPacketsAtOnce = 64;

  // Drops the doorbells, and the descriptors too unless they are `wanted`. False if there were no more.
  bool read(int socket, bool wanted);
  // The oldest. Null if the kernel dropped it, because the process may open no more.
  std::unique_ptr<BypassSource> take(int socket);

 private:
  std::vector<UniqueFd> waiting_;
};

}  // namespace sdp::local
