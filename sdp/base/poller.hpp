#pragma once

#include <sys/epoll.h>

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <utility>

#include "sdp/base/pinned.hpp"
#include "sdp/base/unique_fd.hpp"

namespace sdp {

// An epoll set whose members are registered once, so that waiting costs no system call of its own.
class Poller : Pinned {
 public:
  class Handler : Pinned {
   public:
    virtual void on_events(std::uint32_t events) = 0;

   protected:
    ~Handler() = default;
  };

  class Callback final : public Handler {
   public:
    explicit Callback(std::function<void()> function) : function_(std::move(function)) {}
    void on_events(std::uint32_t /*events*/) override { function_(); }

   private:
    std::function<void()> function_;
  };

  Poller();

  // Readable when run() has something to do; invalid if the process is out of descriptors.
  [[nodiscard]] int fd() const { return epoll_.get(); }
  bool add(int fd, std::uint32_t events, Handler& handler);
  void change(int fd, std::uint32_t events, Handler& handler);
  void remove(int fd, Handler& handler);
  // Enough in place of remove() when the descriptor's only copy is about to be closed.
  void forget(Handler& handler);
  // Calls the handlers of one batch of events, and returns their number.
  int run(int timeout_ms = 0) { return collect(timeout_ms) > 0 ? dispatch() : 0; }
  // The two halves of run(), for a caller that has work between the wake-up and the handlers.
  int collect(int timeout_ms);
  int dispatch();

 private:
  UniqueFd epoll_;
  std::array<epoll_event, 256> events_{};
  std::span<epoll_event> pending_;
};

}  // namespace sdp
