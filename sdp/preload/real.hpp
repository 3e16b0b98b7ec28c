// The C library's own functions, behind the ones that we replace.
#pragma once

#include <dlfcn.h>

#include <atomic>

// Looked up at first use and without a lock, because a call may come before our constructors, or from a
// signal handler.
#define REAL(name)                                                       \
  ([] {                                                                  \
    static std::atomic<void*> found;                                     \
    void* function = found.load(std::memory_order_relaxed);              \
    if (function == nullptr) found = function = dlsym(RTLD_NEXT, #name); \
    return reinterpret_cast<decltype(&::name)>(function);                \
  }())

#define EXPORT extern "C" __attribute__((visibility("default")))
