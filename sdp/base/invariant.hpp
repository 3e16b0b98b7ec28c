#pragma once

namespace sdp {
[[noreturn]] void invariant_failed(const char* condition, const char* file, int line);
}

// Checks one of our own promises, in release builds too. Never for what a peer can cause.
#define SDP_INVARIANT(condition) \
  (__builtin_expect(!!(condition), 1) ? void() : ::sdp::invariant_failed(#condition, __FILE__, __LINE__))
