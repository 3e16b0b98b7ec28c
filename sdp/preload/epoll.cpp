#include "sdp/preload/epoll.hpp"

#include <sys/eventfd.h>

#include "sdp/preload/runtime.hpp"
#include "sdp/preload/socket.hpp"

namespace sdp::preload {
namespace {

unsigned wanted_by(const Interest& interest) {
  return interest.spent ? 0 : interest.event.events | EPOLLERR | EPOLLHUP;
}

}  // namespace

int Epoll::control(int operation, int target, Socket& socket, const epoll_event* event) {
  if (operation != EPOLL_CTL_DEL && event == nullptr) return -EFAULT;
  const auto found = std::ranges::find_if(
      socket.interests, [&](const Interest& one) { return &one.epoll == this && one.fd == target; });
  Interest* interest = found == socket.interests.end() ? nullptr : &*found;
  if (!socket.is_emulated()) {
    epoll_event copy = event != nullptr ? *event : epoll_event{};
    if (epoll_ctl(fd(), operation, target, &copy) != 0) return -errno;
    has_kernel_members = true;
  } else if (operation != EPOLL_CTL_ADD && operation != EPOLL_CTL_MOD && operation != EPOLL_CTL_DEL) {
    return -EINVAL;
  } else if ((interest != nullptr) == (operation == EPOLL_CTL_ADD)) {
    return interest != nullptr ? -EEXIST : -ENOENT;
  }
  if (operation == EPOLL_CTL_DEL) {
    delete interest;
    return 0;
  }
  if (interest == nullptr) {
    interest = new Interest{*this, socket, target, {}, !socket.is_emulated()};
    socket.interests.push_back(*interest);
    interests_.push_back(*interest);
  }
  interest->event = *event;
  interest->spent = false;
  on_events(*interest, ~0U);
  return 0;
}

void Epoll::place(Interest& interest) {
  const bool to_kernel = !interest.socket.is_emulated();
  if (std::exchange(interest.in_kernel, to_kernel) != to_kernel) {
    epoll_event event = interest.event;
    if (interest.spent) event.events = EPOLLONESHOT;
    epoll_ctl(fd(), to_kernel ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, interest.fd, &event);
    has_kernel_members |= to_kernel;
    interest.ready_hook.unlink();
    Runtime::notify(*this);
  }
  on_events(interest, ~0U);
}

void Epoll::on_events(Interest& interest, unsigned events) {
  if (interest.in_kernel || (events & wanted_by(interest)) == 0) return;
  candidates_.enqueue(interest);
  Runtime::notify(*this);
  if (threads_in_kernel > 0 || (nested_ && (interest.socket.readiness() & wanted_by(interest)) != 0))
    signal_kernel(true);
}

void Epoll::nest(Epoll& inner) {
  std::erase_if(inner_sets_,
                [&inner](const Ref<Epoll>& set) { return set == &inner || set->descriptors.empty(); });
  inner_sets_.emplace_back(&inner);
  inner.nested_ = true;
  inner.signal_kernel(inner.readiness() != 0);
}

bool Epoll::has_own_members() const { return !candidates_.empty(); }

void Epoll::signal_kernel(bool ready) {
  if (ready && !beacon_) {
    beacon_ = UniqueFd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    epoll_event event{EPOLLIN, {.ptr = this}};
    epoll_ctl(fd(), EPOLL_CTL_ADD, beacon_.get(), &event);
  }
  eventfd_t count = 0;
  // Written each time, because an edge-triggered outer set needs an edge.
  if (ready) eventfd_write(beacon_.get(), 1);
  if (!ready && beacon_lit_) eventfd_read(beacon_.get(), &count);
  beacon_lit_ = ready;
}

int Epoll::filter(std::span<epoll_event> events) const {
  return static_cast<int>(
      std::remove_if(events.begin(), events.end(),
                     [this](const epoll_event& event) { return event.data.ptr == this; }) -
      events.begin());
}

unsigned Epoll::readiness() {
  while (!candidates_.empty() &&
         (candidates_.front().socket.readiness() & wanted_by(candidates_.front())) == 0)
    candidates_.pop_front();
  if (candidates_.empty() && threads_in_kernel == 0) signal_kernel(false);
  return candidates_.empty() ? 0 : POLLIN | POLLRDNORM;
}

int Epoll::collect(std::span<epoll_event> events) {
  std::size_t count = 0;
  decltype(candidates_) still_ready;
  while (count < events.size() && !candidates_.empty()) {
    Interest& interest = *candidates_.dequeue();
    const unsigned ready = interest.socket.readiness() & wanted_by(interest);
    if (ready == 0) continue;
    events[count++] = {ready, interest.event.data};
    interest.spent = (interest.event.events & EPOLLONESHOT) != 0;
    if ((interest.event.events & (EPOLLET | EPOLLONESHOT)) == 0) still_ready.push_back(interest);
  }
  candidates_.splice(candidates_.end(), still_ready);
  if (beacon_lit_) readiness();
  return static_cast<int>(count);
}

int Epoll::collect_from_kernel(std::span<epoll_event> events) {
  if (!has_kernel_members || events.empty()) return 0;
  for (const Ref<Epoll>& inner : inner_sets_)
    inner->readiness();  // Puts out a beacon whose events were read away.
  return filter(
      events.first(std::max(0, epoll_wait(fd(), events.data(), static_cast<int>(events.size()), 0))));
}

int Epoll::wait(std::span<epoll_event> events, TimePoint deadline, const sigset_t* signals) {
  Runtime& runtime = *Runtime::running();
  const std::array kernel_set{pollfd{fd(), POLLIN, 0}};
  int count = 0;
  const int error = runtime.wait({deadline, kernel_set, signals}, [&] {
    Runtime::watch(*this);
    // Each side goes first in turn, so that neither can starve the other of a short array.
    kernel_first_ = !kernel_first_;
    count = kernel_first_ ? collect_from_kernel(events) : 0;
    count += collect(events.subspan(count));
    if (!kernel_first_) count += collect_from_kernel(events.subspan(count));
    return count > 0 || descriptors.empty();
  });
  runtime.expect_writes(count);
  return error == -EINTR ? error : count;
}

void Epoll::on_last_close() {
  while (const Interest* interest = interests_.dequeue()) delete interest;
  inner_sets_.clear();
  beacon_lit_ = false;
  beacon_.reset();
}

void Epoll::abandon() {
  beacon_.reset();
  beacon_lit_ = false;
  threads_in_kernel = 0;
  for (Interest& interest : interests_) {
    if (!interest.in_kernel) candidates_.enqueue(interest);
  }
}

}  // namespace sdp::preload
