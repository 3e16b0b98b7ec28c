// What the replaced calls have in common.
#pragma once

#include "sdp/preload/newer_calls.hpp"
#include "sdp/preload/real.hpp"
#include "sdp/preload/runtime.hpp"
#include "sdp/preload/socket.hpp"

namespace sdp::preload {

// Answers from `ours` if `fd` is a socket that we know, unless that says kPassOn; else from `kernels`.
template <class Ours, class Kernels>
[[gnu::always_inline]] inline auto on_socket(int fd, Ours ours, Kernels kernels) -> decltype(kernels()) {
  if (is_tracked(fd)) [[unlikely]] {
    Call call;
    if (const Ref<Socket> socket = find<Socket>(fd)) {
      const auto result = static_cast<decltype(kernels())>(ours(*socket));
      if (result != Socket::kPassOn) return call.result(result);
    }
  }
  return kernels();
}

// The kernel is about to close it.
inline void forget_descriptor(int fd) {
  if (!is_tracked(fd)) return;
  const Call call;
  untrack(fd);
}

inline void bridge_descriptor(int fd) {
  if (!is_tracked(fd)) return;
  const Call call;
  if (const Ref<Socket> socket = find<Socket>(fd)) socket->bridge();
}

}  // namespace sdp::preload
