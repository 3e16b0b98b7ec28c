// A handshake costs a millisecond of arithmetic, as much as hundreds of hits. So a worker only carries its
// messages, and threads of their own compute them.
#pragma once

#include <mutex>

#include "proxy/io/channel.hpp"
#include "proxy/io/job.hpp"
#include "proxy/tls/session.hpp"

namespace boost::asio {
class thread_pool;
}

namespace proxy::tls {

// Shared by the workers.
class Handshaker : Pinned {
 public:
  // Of what a peer may send in one.
  static constexpr std::size_t kBytesMax = std::size_t{128} * 1024;

  explicit Handshaker(unsigned threads);
  ~Handshaker();

  // NeedsInput if the deadline passed, and then the session may still be in use on another thread.
  Task<Session::Handshake> shake_hands(Job& job, Channel& peer, SessionPtr session, TimePoint deadline);
  // Drops the steps that wait, and returns when none runs.
  void stop();

 private:
  // False if the deadline came first.
  Task<bool> step(Job& job, SessionPtr session, TimePoint deadline);

  unsigned thread_count_;
  std::once_flag started_;  // Not until they are needed.
  std::unique_ptr<boost::asio::thread_pool> threads_;
};

// One worker's totals, for one side.
struct HandshakeCounts {
  void count(Session::Handshake state, const Session& session) {
    ++(state != Session::Handshake::Done ? failed : session.resumed ? resumed : full);
  }

  std::uint64_t full = 0;
  std::uint64_t resumed = 0;
  std::uint64_t failed = 0;
};

}  // namespace proxy::tls
