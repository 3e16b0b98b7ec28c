// Preloaded after libsdp.so, this hides from it the calls that glibc 2.28 lacks.
#include <dlfcn.h>

#include <string_view>

extern "C" __attribute__((visibility("default"))) void* dlsym(void* handle, const char* name) noexcept {
  for (const std::string_view newer : {"epoll_pwait2", "close_range", "closefrom", "execveat", "_Fork"}) {
    if (handle == RTLD_NEXT && newer == name) return nullptr;
  }
  return reinterpret_cast<decltype(&dlsym)>(dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34"))(handle, name);
}
