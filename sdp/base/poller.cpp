#include "sdp/base/poller.hpp"

#include <algorithm>

namespace sdp {

Poller::Poller() : epoll_(epoll_create1(EPOLL_CLOEXEC)) {}

bool Poller::add(int fd, std::uint32_t events, Handler& handler) {
  epoll_event event{.events = events, .data = {.ptr = &handler}};
  return epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) == 0;
}

void Poller::change(int fd, std::uint32_t events, Handler& handler) {
  epoll_event event{.events = events, .data = {.ptr = &handler}};
  epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, fd, &event);
}

void Poller::remove(int fd, Handler& handler) {
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr);
  forget(handler);
}

void Poller::forget(Handler& handler) {
  for (epoll_event& event : pending_) {
    if (event.data.ptr == &handler) event.data.ptr = nullptr;
  }
}

int Poller::collect(int timeout_ms) {
  const int count =
      std::max(0, epoll_wait(epoll_.get(), events_.data(), static_cast<int>(events_.size()), timeout_ms));
  pending_ = std::span(events_).first(count);
  return count;
}

int Poller::dispatch() {
  const auto count = static_cast<int>(pending_.size());
  while (!pending_.empty()) {
    const epoll_event event = pending_.front();
    pending_ = pending_.subspan(1);
    if (event.data.ptr != nullptr) static_cast<Handler*>(event.data.ptr)->on_events(event.events);
  }
  return count;
}

}  // namespace sdp
