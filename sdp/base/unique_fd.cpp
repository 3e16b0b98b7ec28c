#include "sdp/base/unique_fd.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

namespace sdp {

DescriptorWatcher descriptor_watcher;

UniqueFd::UniqueFd(int fd)
    : fd_(fd >= 0 && descriptor_watcher.opened != nullptr ? descriptor_watcher.opened(fd, true) : fd) {}

void UniqueFd::reset() {
  if (fd_ < 0) return;
  const int cause = errno;  // Error paths close before they report.
  return_descriptor(fd_);
  close(std::exchange(fd_, -1));
  errno = cause;
}

void borrow_descriptor(int fd) {
  fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
  if (descriptor_watcher.opened != nullptr) descriptor_watcher.opened(fd, false);
}

void keep_across_fork(int fd) {
  if (descriptor_watcher.inheritable != nullptr) descriptor_watcher.inheritable(fd);
}

void return_descriptor(int fd) {
  if (descriptor_watcher.closing != nullptr) descriptor_watcher.closing(fd);
}

}  // namespace sdp
