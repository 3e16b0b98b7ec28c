#include "sdp/preload/annex.hpp"

#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <sys/socket.h>
#include <unistd.h>

#include <vector>

#include "sdp/local/rendezvous.hpp"
#include "sdp/preload/newer_calls.hpp"
#include "sdp/preload/table.hpp"
#include "sdp/preload/threads.hpp"

namespace sdp::preload {
namespace {

// The poller, the giving end, and a listener while a bridge is made.
constexpr std::size_t kDescriptorsOfItsOwn = 3;

// Never freed: a stopped annex's thread may still be on its way out.
std::vector<Annex*>* annexes = nullptr;

void wait_on(sem_t& semaphore) {
  int before = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before);
  while (sem_wait(&semaphore) != 0) {
  }
  pthread_setcancelstate(before, nullptr);
}

void await(int fd, short event) {
  pollfd one{fd, event, 0};
  while (poll(&one, 1, -1) < 0 && errno == EINTR) {
  }
}

// Gives the calling thread a table that has only these two.
bool leave_shared_table(int low, int high) {
  // Container runtimes refuse unshare(), and kernels before 5.9 lack close_range().
  if (close_range(high + 1, ~0U, CLOSE_RANGE_UNSHARE) != 0) {
    if (unshare(CLONE_FILES) != 0) return false;
    closefrom(high + 1);
  }
  for (int fd = 0; fd < high; ++fd) {
    if (fd != low) close(fd);
  }
  return true;
}

}  // namespace

Annex::Annex() {
  sem_init(&posted_, 0, 0);
  sem_init(&finished_, 0, 0);
}

Annex* Annex::with_room(int poller_fd) {
  if (annexes == nullptr) annexes = new std::vector<Annex*>;
  const auto limit = static_cast<std::size_t>(sysconf(_SC_OPEN_MAX));
  for (Annex* annex : *annexes) {
    if (annex->descriptors + kDescriptorsOfItsOwn < limit) return annex;
  }
  static bool impossible = false;
  if (impossible) return nullptr;
  auto* annex = new Annex;
  if (annex->start(poller_fd)) return annexes->emplace_back(annex);
  impossible = errno == EPERM || errno == ENOSYS;
  annex->taking_end_.reset();
  return nullptr;
}

bool Annex::start(int poller_fd) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) return false;
  taking_end_ = UniqueFd(ends[0]);
  const UniqueFd giving_end(ends[1]);
  giving_end_ = giving_end.get();
  const int least = 1;  // Descriptors in flight count against RLIMIT_NOFILE too.
  setsockopt(giving_end_, SOL_SOCKET, SO_SNDBUF, &least, sizeof least);
  if (!start_thread("libsdp-annex", [this] { serve(); })) return false;
  if (run([&] {
        return leave_shared_table(std::min(poller_fd, giving_end_), std::max(poller_fd, giving_end_));
      }))
    return true;
  execute(nullptr, nullptr);
  return false;
}

void Annex::serve() {
  inside = true;
  for (bool stopped = false; !stopped; sem_post(&finished_)) {
    wait_on(posted_);
    stopped = task_ == nullptr;
    if (stopped) continue;
    task_(closure_);
    errno_ = errno;
  }
}

void Annex::execute(void (*task)(void*), void* closure) {
  task_ = task;
  closure_ = closure;
  sem_post(&posted_);
  wait_on(finished_);
  errno = errno_;
}

void Annex::give(int fd) {
  taking_end_.reset();  // So that the child's death ends the wait.
  run([&] {
    await(giving_end_, POLLOUT);
    // The child counts packets, so one must go even if the descriptor cannot.
    return local::send_packet(giving_end_, ".", fd) || local::send_packet(giving_end_, ".");
  });
}

UniqueFd Annex::take() {
  await(taking_end_.get(), POLLIN);
  char byte = 0;
  UniqueFd taken;
  local::receive_packet(taking_end_.get(), {&byte, 1}, &taken);
  return taken;
}

void Annex::stop_all() {
  if (annexes == nullptr) return;
  for (Annex* annex : *annexes) annex->execute(nullptr, nullptr);
  abandon_all();
}

void Annex::abandon_all() { annexes = nullptr; }

}  // namespace sdp::preload
