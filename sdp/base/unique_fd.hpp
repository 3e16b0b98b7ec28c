#pragma once

#include <utility>

namespace sdp {

// Lets libsdp.so keep our descriptors out of the way of the program that it lives in.
struct DescriptorWatcher {
  int (*opened)(int fd, bool movable) = nullptr;  // Returns the number to use from now on.
  void (*closing)(int fd) = nullptr;
  void (*inheritable)(int fd) = nullptr;
};
extern DescriptorWatcher descriptor_watcher;

class UniqueFd {
 public:
  UniqueFd() = default;
  explicit UniqueFd(int fd);
  UniqueFd(UniqueFd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  UniqueFd& operator=(UniqueFd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~UniqueFd() { reset(); }

  void reset();
  [[nodiscard]] int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

// A descriptor that a library owns: made non-blocking, and reported to the watcher until it is returned.
void borrow_descriptor(int fd);
void return_descriptor(int fd);
// A forked child may go on using this one.
void keep_across_fork(int fd);

}  // namespace sdp
