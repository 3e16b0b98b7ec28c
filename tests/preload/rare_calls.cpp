// Calls that no ordinary client makes, and that an interpreter cannot make safely.
//
//   rare_calls echo ADDRESS WRITE READ   reads 5 bytes and writes them back, by the named calls
//   rare_calls leave ADDRESS HOW         writes "before", forks, execs or ends in that way, and writes
//   "after" rare_calls newer-calls               prints how the calls of recent C libraries fare
#include <aio.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>
#include <thread>
#include <vector>

#include "sdp/base/address.hpp"

extern "C" ssize_t __read(int, void*, size_t);
extern "C" ssize_t __write(int, const void*, size_t);

// With an older C library, only libsdp.so has these.
#if !__GLIBC_PREREQ(2, 35)
extern "C" {
[[gnu::weak]] pid_t _Fork() noexcept;
[[gnu::weak]] int close_range(unsigned first, unsigned last, int flags) noexcept;
[[gnu::weak]] void closefrom(int first) noexcept;
[[gnu::weak]] int epoll_pwait2(int fd, epoll_event* events, int count, const timespec* timeout,
                               const sigset_t* signals);
}
#endif

namespace {

ssize_t transfer(std::string_view call, bool writing, int fd, iovec bytes) {
  if (call.starts_with("__"))
    return writing ? __write(fd, bytes.iov_base, bytes.iov_len) : __read(fd, bytes.iov_base, bytes.iov_len);
  if (call.ends_with("v2")) return (writing ? pwritev2 : preadv2)(fd, &bytes, 1, -1, 0);
  if (call == "syscall") {
    pollfd ready{fd, static_cast<short>(writing ? POLLOUT : POLLIN), 0};
    if (syscall(SYS_ppoll, &ready, 1, nullptr, nullptr, 8) != 1 || ready.revents != ready.events) return -1;
    return syscall(writing ? SYS_write : SYS_read, syscall(SYS_dup, fd), bytes.iov_base, bytes.iov_len);
  }
  aiocb request{.aio_fildes = fd, .aio_buf = bytes.iov_base, .aio_nbytes = bytes.iov_len};
  request.aio_sigevent.sigev_notify = SIGEV_NONE;
  const aiocb* list = &request;
  if ((writing ? aio_write : aio_read)(&request) != 0 || aio_suspend(&list, 1, nullptr) != 0) return -1;
  return aio_return(&request);
}

int write_after(void* fd) { return write(*static_cast<int*>(fd), "after", 5) == 5 ? 0 : 1; }

int wait_for(long child, int fd) {
  if (child == 0) _exit(write_after(&fd));
  int status = 1;
  waitpid(static_cast<pid_t>(child), &status, 0);
  return status == 0 ? 0 : 1;
}

int leave(int fd, std::string_view how) {
  if (write(fd, "before", 6) != 6) return 1;
  const std::string command = "printf after >&" + std::to_string(fd);
  const std::array<const char*, 4> shell{"sh", "-c", command.c_str(), nullptr};
  if (how == "daemon") return daemon(0, 0) == 0 && usleep(300'000) == 0 ? write_after(&fd) : 1;
  if (how == "_Fork") return wait_for(_Fork(), fd);
  if (how == "SYS_clone") return wait_for(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0), fd);
  if (how == "clone") {
    std::vector<char> stack(1 << 20);
    return wait_for(clone(write_after, stack.data() + stack.size(), SIGCHLD, &fd), fd);
  }
  if (how == "execl") return execl("/bin/sh", "sh", "-c", command.c_str(), nullptr);
  if (how == "execlp") return execlp("sh", "sh", "-c", command.c_str(), nullptr);
  if (how == "execle") return execle("/bin/sh", "sh", "-c", command.c_str(), nullptr, environ);
  if (how == "fexecve") return fexecve(open("/bin/sh", O_RDONLY), const_cast<char**>(shell.data()), environ);
  if (how == "pthread_exit" || how == "pthread_exit-and-wait") {
    std::thread([fd, how]() mutable {
      usleep(200'000);
      write_after(&fd);
      if (how != "pthread_exit") pause();
    }).detach();
    pthread_exit(nullptr);
  }
  write_after(&fd);
  if (how == "quick_exit") std::quick_exit(0);
  return static_cast<int>(syscall(SYS_exit_group, 0));
}

void try_newer_calls() {
  const int set = epoll_create1(0);
  // Not a set, so the library passes the call on.
  const int unseen = open("/dev/null", O_RDONLY);
  epoll_event event{.events = EPOLLOUT};
  epoll_ctl(set, EPOLL_CTL_ADD, STDOUT_FILENO, &event);
  const timespec second{1, 0};
  const bool refuses_bad_set = epoll_pwait2(unseen, &event, 1, &second, nullptr) < 0 && errno == EINVAL;
  std::printf("epoll_pwait2 %d, ", refuses_bad_set ? epoll_pwait2(set, &event, 1, &second, nullptr) : -1);
  std::printf("close_range %d, ", close_range(unseen, unseen, 0));
  closefrom(set);
  std::printf("closefrom %s, ", fcntl(set, F_GETFD) < 0 ? "closed" : "left open");
  std::printf("_Fork %s\n", _Fork() < 0 ? std::strerror(errno) : "worked");
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string_view> words(argv + 1, argv + argc);
  if (words.at(0) == "newer-calls") {
    try_newer_calls();
    return 0;
  }
  const sdp::SocketAddress server = sdp::Address::parse(words.at(1)).value_or(sdp::Address{}).to_socket();
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  if (connect(fd, server.get(), server.length) != 0) return 1;
  if (words[0] == "leave") return leave(fd, words.at(2));
  std::array<char, 5> text{};
  const iovec bytes{text.data(), text.size()};
  return transfer(words.at(3), false, fd, bytes) == 5 && transfer(words.at(2), true, fd, bytes) == 5 ? 0 : 1;
}
