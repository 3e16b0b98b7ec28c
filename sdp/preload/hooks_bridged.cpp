// Calls that do their I/O inside the C library, out of our sight. Their sockets are bridged first.
#include <aio.h>
#include <execinfo.h>

#include <cstdarg>
#include <cstdio>

#include "sdp/preload/hooks.hpp"

using namespace sdp::preload;  // NOLINT(google-build-using-namespace): the C library's names are global.

namespace {

void forget_stream(FILE* stream) {
  if (descriptors_end() == 0) return;
  const int saved = errno;
  forget_descriptor(fileno(stream));
  errno = saved;
}

}  // namespace

EXPORT FILE* fdopen(int fd, const char* mode) noexcept {
  bridge_descriptor(fd);
  // A socket that is not connected yet cannot be bridged, so it stays the kernel's.
  const auto ours = [fd](Socket& socket) {
    if (socket.state() == Socket::State::Fresh) untrack(fd);
    return 0;
  };
  on_socket(fd, ours, [] { return 0; });
  return REAL(fdopen)(fd, mode);
}

EXPORT int fclose(FILE* stream) {
  forget_stream(stream);
  return REAL(fclose)(stream);
}

EXPORT FILE* freopen(const char* path, const char* mode, FILE* stream) {
  forget_stream(stream);
  return REAL(freopen)(path, mode, stream);
}

EXPORT int vdprintf(int fd, const char* format, va_list arguments) {
  bridge_descriptor(fd);
  return REAL(vdprintf)(fd, format, arguments);
}

EXPORT int dprintf(int fd, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const int result = vdprintf(fd, format, arguments);
  va_end(arguments);
  return result;
}

// What _FORTIFY_SOURCE compiles these calls to.
EXPORT int __vdprintf_chk(int fd, int flag, const char* format, va_list arguments) {
  bridge_descriptor(fd);
  return REAL(__vdprintf_chk)(fd, flag, format, arguments);
}

EXPORT int __dprintf_chk(int fd, int flag, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const int result = __vdprintf_chk(fd, flag, format, arguments);
  va_end(arguments);
  return result;
}

EXPORT void backtrace_symbols_fd(void* const* frames, int count, int fd) noexcept {
  bridge_descriptor(fd);
  REAL(backtrace_symbols_fd)(frames, count, fd);
}

EXPORT int aio_read(aiocb* request) noexcept {
  bridge_descriptor(request->aio_fildes);
  return REAL(aio_read)(request);
}

EXPORT int aio_write(aiocb* request) noexcept {
  bridge_descriptor(request->aio_fildes);
  return REAL(aio_write)(request);
}

EXPORT int lio_listio(int mode, aiocb* const requests[], int count, sigevent* done) noexcept {
  for (int index = 0; index < count; ++index) {
    if (requests[index] != nullptr) bridge_descriptor(requests[index]->aio_fildes);
  }
  return REAL(lio_listio)(mode, requests, count, done);
}
