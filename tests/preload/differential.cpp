// Makes the same seeded, random socket calls on a kernel TCP pair and on an SDP pair, and compares all
// that they return. Run under libsdp.so with rules that send only SDP_PORT over SDP:
//
//   differential ADDRESS TCP_PORT SDP_PORT FIRST_SEED SEEDS
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <iostream>
#include <random>
#include <thread>
#include <utility>

#include "sdp/base/address.hpp"
#include "sdp/base/clock.hpp"

namespace {

volatile std::sig_atomic_t broken_pipes = 0;

std::string outcome(long result) { return result < 0 ? std::strerror(errno) : std::to_string(result); }

struct Step {
  unsigned call;
  unsigned end;
  unsigned size;
};

class Pair {
 public:
  Pair(int listener, const sdp::SocketAddress& address) {
    ends_[0] = socket(address.get()->sa_family, SOCK_STREAM, 0);
    watch(0, EPOLL_CTL_ADD);  // Before it is connected.
    if (connect(ends_[0], address.get(), address.length) != 0)
      throw std::runtime_error("connect: " + outcome(-1));
    ends_[1] = accept4(listener, nullptr, nullptr, SOCK_NONBLOCK);
    fcntl(ends_[0], F_SETFL, O_NONBLOCK);
    watch(1, EPOLL_CTL_ADD);
    const int on = 1;
    for (const int fd : ends_) setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  }
  Pair(const Pair&) = delete;
  Pair& operator=(const Pair&) = delete;
  ~Pair() {
    for (const int fd : {ends_[0], ends_[1], level_, one_shot_}) close(fd);
  }

  // Whether the kernel itself has a connection here.
  [[nodiscard]] bool is_tcp() const {
    tcp_info info{};
    socklen_t length = sizeof info;
    return getsockopt(ends_[0], IPPROTO_TCP, TCP_INFO, &info, &length) == 0 && info.tcpi_rtt != 0;
  }

  std::string act(const Step& step) {
    if (ends_[step.end] < 0) return "closed";
    broken_pipes = 0;
    const std::string result = step.call < 10 ? transfer(step) : control(step);
    return result + (broken_pipes != 0 ? " SIGPIPE" : "");
  }

  // All that can be seen without changing anything.
  std::string observe() {
    std::string seen;
    for (const int fd : ends_) {
      if (fd < 0) continue;
      pollfd polled{fd, POLLIN | POLLOUT | POLLRDHUP, 0};
      poll(&polled, 1, 0);
      int unread = -1;
      ioctl(fd, FIONREAD, &unread);
      fd_set readable;
      FD_ZERO(&readable);
      FD_SET(fd, &readable);
      timeval now{};
      sdp::SocketAddress peer;
      seen += " poll=" + std::to_string(polled.revents) + " unread=" + std::to_string(unread);
      seen += " select=" + outcome(select(fd + 1, &readable, nullptr, nullptr, &now));
      seen += " peer=" + outcome(getpeername(fd, peer.get(), &peer.length));
    }
    return seen + " epoll=" + events_of(level_);
  }

 private:
  std::string transfer(const Step& step) {
    const int fd = ends_[step.end];
    std::string bytes(step.size, '\0');
    for (char& byte : bytes) byte = static_cast<char>('a' + (next_byte_++ % 23));
    std::array<iovec, 2> halves{
        {{bytes.data(), step.size / 2}, {&bytes[step.size / 2], step.size - (step.size / 2)}}};
    msghdr message{.msg_iov = halves.data(), .msg_iovlen = halves.size()};
    const auto received = [&bytes](ssize_t count) {
      return count < 0
                 ? outcome(count)
                 : outcome(count) + "#" + std::to_string(std::hash<std::string>{}(bytes.substr(0, count)));
    };
    switch (step.call) {
      case 0:
        return "write " + outcome(write(fd, bytes.data(), bytes.size()));
      case 1:
        return "send " + outcome(send(fd, bytes.data(), bytes.size(), MSG_NOSIGNAL));
      case 2:
        return "writev " + outcome(writev(fd, halves.data(), 2));
      case 3:
        return "sendmsg " + outcome(sendmsg(fd, &message, MSG_DONTWAIT));
      case 4:
        return "read " + received(read(fd, bytes.data(), bytes.size()));
      case 5:
        return "recv " + received(recv(fd, bytes.data(), bytes.size(), 0));
      case 6:
        return "peek " + received(recv(fd, bytes.data(), bytes.size(), MSG_PEEK));
      case 7:
        return "waitall " + received(recv(fd, bytes.data(), bytes.size(), MSG_WAITALL));
      case 8:
        return "readv " + received(readv(fd, halves.data(), 2));
      default:
        return "recvmsg " + received(recvmsg(fd, &message, 0));
    }
  }

  std::string control(const Step& step) {
    int& fd = ends_[step.end];
    int error = 0;
    socklen_t length = sizeof error;
    const linger abortive{1, 0};
    switch (step.call) {
      case 10:
        return "SO_ERROR " + std::to_string(getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &length) + error);
      case 11:
        return "one-shot " + events_of(one_shot_);
      case 12:
        watch(step.end, EPOLL_CTL_MOD);
        return "rearm";
      case 13: {
        watch(step.end, EPOLL_CTL_DEL);
        close(std::exchange(fd, dup(fd)));
        watch(step.end, EPOLL_CTL_ADD);
        return "dup";
      }
      case 14:
        return "shutdown " + outcome(shutdown(fd, SHUT_WR));
      default:
        if (step.size % 3 == 0) setsockopt(fd, SOL_SOCKET, SO_LINGER, &abortive, sizeof abortive);
        return (step.size % 3 == 0 ? "reset " : "close ") + outcome(close(std::exchange(fd, -1)));
    }
  }

  void watch(unsigned end, int operation) {
    epoll_event event{EPOLLIN | EPOLLOUT | EPOLLRDHUP, {.u32 = end}};
    epoll_ctl(level_, operation, ends_[end], &event);
    event.events = EPOLLIN | EPOLLONESHOT;
    epoll_ctl(one_shot_, operation, ends_[end], &event);
  }

  static std::string events_of(int set) {
    std::array<epoll_event, 4> events{};
    std::array<std::uint32_t, 2> by_end{};
    for (int count = epoll_wait(set, events.data(), events.size(), 0); count > 0; --count)
      by_end.at(events[count - 1].data.u32) = events[count - 1].events;
    return std::to_string(by_end[0]) + "," + std::to_string(by_end[1]);
  }

  std::array<int, 2> ends_{};
  int level_ = epoll_create1(0);
  int one_shot_ = epoll_create1(0);
  unsigned next_byte_ = 0;
};

int listen_on(const sdp::SocketAddress& address) {
  const int listener = socket(address.get()->sa_family, SOCK_STREAM, 0);
  const int on = 1;
  setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (bind(listener, address.get(), address.length) != 0 || listen(listener, 16) != 0)
    throw std::runtime_error("listen: " + outcome(-1));
  return listener;
}

// Returns the steps up to the first difference; empty if there is none.
std::string compare(Pair& kernel, Pair& ours, unsigned seed) {
  std::mt19937 random(seed);
  const auto pick = [&random](unsigned choices) { return static_cast<unsigned>(random() % choices); };
  std::string story;
  for (int count = 0; count < 60; ++count) {
    // Sizes stay small, because how much each can buffer is a deliberate difference.
    const Step step{pick(pick(4) == 0 ? 16 : 14), pick(2), pick(8) == 0 ? 0 : pick(1500)};
    const std::string wanted = kernel.act(step);
    const std::string got = ours.act(step);
    // A message takes time to arrive, so the two get a while to agree.
    std::string kernel_view;
    std::string our_view;
    for (const auto limit = sdp::Clock::now() + std::chrono::seconds(5); sdp::Clock::now() < limit;
         std::this_thread::yield()) {
      kernel_view = kernel.observe();
      our_view = ours.observe();
      if (kernel_view == our_view) break;
    }
    story.append("end ")
        .append(std::to_string(step.end))
        .append(": ")
        .append(wanted)
        .append(kernel_view)
        .append("\n");
    if (wanted != got || kernel_view != our_view)
      return story.append("but SDP: ").append(got).append(our_view);
  }
  return {};
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 6)
    throw std::invalid_argument("usage: differential ADDRESS TCP_PORT SDP_PORT FIRST_SEED SEEDS");
  std::signal(SIGPIPE, [](int) { broken_pipes = 1; });
  const auto address = [argv](const char* port) {
    return sdp::Address::parse_ip(argv[1], std::stoi(port)).value_or(sdp::Address{}).to_socket();
  };
  const int tcp_listener = listen_on(address(argv[2]));
  const int sdp_listener = listen_on(address(argv[3]));
  for (int seed = std::stoi(argv[4]); seed < std::stoi(argv[4]) + std::stoi(argv[5]); ++seed) {
    Pair kernel(tcp_listener, address(argv[2]));
    Pair ours(sdp_listener, address(argv[3]));
    if (!kernel.is_tcp() || ours.is_tcp())
      throw std::runtime_error("the two pairs are not one TCP and one SDP");
    if (const std::string story = compare(kernel, ours, seed); !story.empty())
      throw std::runtime_error("seed " + std::to_string(seed) + "\n" + story);
  }
  std::cout << "no difference\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
