// The conversation by which a new process replaces a running one, over the control socket.
//
//   successor                     the running proxy
//   {"takeover": WHEN}            {"socket": NAME} with a descriptor, for each listener; then {"done": true}
//   {"step": "release disk"}      {"done": true}
//   {"step": "release verbs"}     {"done": true}
//   {"step": "retire"}            {"done": true}, once it has stopped listening
//
// Until the last step the running proxy goes on serving, and takes everything back if the successor fails.
// Either may be the older release, so a change must keep this working in both directions.
#pragma once

#include "proxy/config/config.hpp"
#include "proxy/server/inheritance.hpp"

namespace proxy {
namespace control {
class LineSocket;
}

enum class TakeoverStep : std::uint8_t { ReleaseDisk, ReleaseVerbs, Retire };

// The successor's end. Its calls throw std::runtime_error.
class Predecessor : Pinned {
 public:
  // If there is none, or it is to stay, the inheritance is empty and the steps do nothing.
  Predecessor(const Config& config, bool only_if_draining);
  ~Predecessor();

  void ask(TakeoverStep step);
  // 0 if there is none.
  [[nodiscard]] pid_t process() const { return process_; }

  Inheritance inheritance;

 private:
  void introduce(bool only_if_draining);

  std::unique_ptr<control::LineSocket> socket_;
  pid_t process_ = 0;
};

// What the running proxy does for its successor.
class Incumbent {
 public:
  virtual Bequest bequest() = 0;
  virtual void release_disk() = 0;
  virtual void release_verbs() = 0;
  virtual void retire(pid_t successor) = 0;
  // Undoes the releases.
  virtual void reclaim() = 0;

 protected:
  ~Incumbent() = default;
};

// The running proxy's end. Blocks until the successor has taken over or failed, and logs which.
void hand_over(Incumbent& incumbent, control::LineSocket& successor);
void decline_successor(const control::LineSocket& successor);

}  // namespace proxy
