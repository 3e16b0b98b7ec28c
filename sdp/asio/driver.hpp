// Runs an SDP engine inside an Asio io_context, which one thread must drive.
#pragma once

#include <memory>

#include "sdp/engine.hpp"

namespace boost::asio {
class io_context;
}

namespace sdp::asio {

class Driver : Pinned {
 public:
  // Work of the owner's that runs between the engine's receiving and its sending.
  class Tenant {
   public:
    // Returns false if there was nothing to do.
    virtual bool run(TimePoint now) = 0;
    // When run() is next needed, whatever the descriptors do.
    [[nodiscard]] virtual TimePoint deadline() const = 0;
    // Asked before each sleep. True for another turn instead.
    virtual bool linger(bool /*worked*/) { return false; }

   protected:
    ~Tenant() = default;
  };

  struct Options {
    Settings settings = Settings::for_client();
    Budget* budget = nullptr;  // Unset: no ceiling.
    Duration busy_poll{};      // How long to spin before sleeping, under load only.
    Tenant* tenant = nullptr;  // With one, the io_context never runs out of work.
    // Sleep in our own epoll set, which saves two system calls for each wake-up. The io_context's other
    // handlers then run only after interrupt().
    bool owns_thread = false;
  };

  explicit Driver(boost::asio::io_context& io);
  Driver(boost::asio::io_context& io, Options options);
  ~Driver();

  boost::asio::io_context& context();
  Poller& poller();
  Engine& engine();
  // Call after using the engine from a handler of your own, so that what was written leaves.
  void schedule();
  // May be called from any thread.
  void interrupt();
  // While any operation is counted, io_context::run() does not return.
  void on_operation_started();
  void on_operation_finished();

 private:
  class Loop;
  std::shared_ptr<Loop> loop_;
};

}  // namespace sdp::asio
