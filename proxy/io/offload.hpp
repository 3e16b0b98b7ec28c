// Threads for work that would hold up a worker. They start when they are first needed.
#pragma once

#include <functional>
#include <mutex>

#include "proxy/io/job.hpp"

namespace boost::asio {
class thread_pool;
}

namespace proxy {

class Offload : Pinned {
 public:
  enum class Priority : std::uint8_t { Usual, Low };

  explicit Offload(unsigned threads, Priority priority = Priority::Usual);
  ~Offload();

  // False if the deadline came first. `work` may then still be running, so it must own all that it touches.
  Task<bool> run(Job& job, TimePoint deadline, std::function<void()> work);
  void post(std::function<void()> work);
  // Drops the work that waits, and returns when none runs.
  void stop();

 private:
  unsigned thread_count_;
  Priority priority_;
  std::once_flag started_;
  std::unique_ptr<boost::asio::thread_pool> threads_;
};

}  // namespace proxy
