// Basic authentication. Hashes are slow on purpose, so they are checked on threads of their own.
#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include "proxy/common.hpp"

namespace boost::asio {
class thread_pool;
}

namespace proxy::access {

struct Credentials {
  std::string user;
  std::string password;
};

// From the value of Proxy-Authorization.
std::optional<Credentials> parse_basic(Bytes value);
// The value of Proxy-Authorization for "user:password".
std::string encode_basic(Bytes user_and_password);

// Whether a hash is whole, and of a kind that we can check.
bool is_usable_hash(Bytes hash);

// Shared by the workers.
class PasswordChecker : Pinned {
 public:
  enum class Outcome : std::uint8_t { Right, Wrong, NotChecked };

  struct Check {
    std::string password;
    std::string hash;
    // How many clients wait for it and have not closed. A check with none goes last, and may be dropped.
    std::shared_ptr<const std::atomic<int>> audience;
    std::function<void(Outcome)> done;  // Called on any thread.
  };

  PasswordChecker();
  ~PasswordChecker();

  // False, with no call, if too many checks are waiting.
  bool check(Check check);
  // Drops the checks that wait, and returns when none runs.
  void stop();

 private:
  std::optional<Check> take_next();
  void drop_abandoned();

  std::mutex mutex_;
  std::list<Check> waiting_;
  bool running_ = false;
  bool stopping_ = false;
  std::unique_ptr<boost::asio::thread_pool> threads_;
};

}  // namespace proxy::access
