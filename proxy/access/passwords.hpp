// Basic authentication. Hashes are slow on purpose, so they are checked on threads of their own.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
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

// Shared by the workers.
class PasswordChecker : Pinned {
 public:
  PasswordChecker();
  ~PasswordChecker();

  // Calls `done` on another thread. False, with no call, if too many checks are waiting.
  bool check(std::string password, std::string hash, std::function<void(bool)> done);
  // Drops the checks that wait, and returns when none runs.
  void stop();

 private:
  std::unique_ptr<boost::asio::thread_pool> threads_;
  std::atomic<int> waiting_{0};
};

}  // namespace proxy::access
