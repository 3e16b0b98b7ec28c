// The C library's own functions, behind the ones that we replace.
#pragma once

#include <dlfcn.h>

#include <atomic>
#include <cerrno>

namespace sdp::preload {

// Stands in for a call that is newer than the C library. A program that looks it up will find ours, and must
// get the answer that an older kernel gives. Every such call returns a number.
inline long missing_from_c_library() {
  errno = ENOSYS;
  return -1;
}

inline void* find_in_c_library(const char* name) {
  void* function = dlsym(RTLD_NEXT, name);
  return function != nullptr ? function : reinterpret_cast<void*>(&missing_from_c_library);
}

}  // namespace sdp::preload

// Looked up at first use and without a lock, because a call may come before our constructors, or from a
// signal handler.
#define REAL(name)                                                                      \
  ([] {                                                                                 \
    static std::atomic<void*> found;                                                    \
    void* function = found.load(std::memory_order_relaxed);                             \
    if (function == nullptr) found = function = sdp::preload::find_in_c_library(#name); \
    return reinterpret_cast<decltype(&::name)>(function);                               \
  }())

#define EXPORT extern "C" __attribute__((visibility("default")))
