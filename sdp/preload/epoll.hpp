// A program's epoll set. The kernel's set keeps the ordinary descriptors; we keep the SDP sockets.
#pragma once

#include <sys/epoll.h>

#include <csignal>
#include <span>

#include "sdp/base/clock.hpp"
#include "sdp/base/list.hpp"
#include "sdp/base/unique_fd.hpp"
#include "sdp/preload/table.hpp"

namespace sdp::preload {

class Epoll;
class Socket;

// One socket's place in one set. It moves between the kernel and us as the socket's state does.
struct Interest {
  Epoll& epoll;
  Socket& socket;
  int fd;
  epoll_event event;
  bool in_kernel = false;
  bool spent = false;  // A one-shot that has fired.
  ListHook socket_hook{};
  ListHook epoll_hook{};
  ListHook ready_hook{};
};

class Epoll final : public File {
 public:
  static constexpr Kind kKind = Kind::Epoll;

  Epoll() : File(kKind) {}

  int control(int operation, int target, Socket& socket, const epoll_event* event);
  int wait(std::span<epoll_event> events, TimePoint deadline, const sigset_t* signals);
  // Moves an interest to where its socket's readiness is now known.
  void place(Interest& interest);
  void on_events(Interest& interest, unsigned events);
  // `inner` has joined our kernel set, so its own must be readable whenever it has events.
  void nest(Epoll& inner);
  [[nodiscard]] bool has_own_members() const;
  // Drops our own event from what the kernel reported, and returns how many are left.
  int filter(std::span<epoll_event> events) const;

  [[nodiscard]] bool is_emulated() const override { return false; }
  unsigned readiness() override;
  void on_last_close() override;
  void abandon() override;

  std::atomic<int> threads_in_kernel{0};  // Blocked there since before any SDP socket existed.
  bool has_kernel_members = false;

 private:
  int collect(std::span<epoll_event> events);
  int collect_from_kernel(std::span<epoll_event> events);
  void signal_kernel(bool ready);

  List<Interest, &Interest::epoll_hook> interests_;
  List<Interest, &Interest::ready_hook>
      candidates_;  // May be ready; each is asked again before it is reported.
  std::vector<Ref<Epoll>> inner_sets_;
  UniqueFd beacon_;  // In the kernel's set, for those who wait there.
  bool nested_ = false;
  bool beacon_lit_ = false;
  bool kernel_first_ = false;
};

}  // namespace sdp::preload
