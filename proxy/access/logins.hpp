#pragma once

#include <map>

#include "proxy/access/passwords.hpp"
#include "proxy/access/policy.hpp"
#include "proxy/io/notifier.hpp"

namespace proxy::access {

// One worker's memory of the credentials that it has had checked, so that each is hashed once. That holds
// across reloads, unless the user's hash changes.
class Logins : Pinned {
 public:
  struct Login {
    enum class State : std::uint8_t { Checking, Valid, Invalid, Busy };
    State state = State::Checking;
    std::string user;
    Notifier settled;
    std::string hash;  // The user's when it was checked; empty for an unknown user.
    bool in_lower_case = false;
    std::atomic<int> audience{0};  // See PasswordChecker::Check.
  };

  Logins(Loop& loop, PasswordChecker& checker) : loop_(loop), checker_(checker) {}

  // `authorization` is the value of Proxy-Authorization. The caller is counted in the login's audience.
  std::shared_ptr<Login> find(const Policy& policy, Bytes authorization);

 private:
  void start_check(const Policy& policy, std::string password, const std::shared_ptr<Login>& login);
  void make_room();

  Loop& loop_;
  PasswordChecker& checker_;
  std::map<std::string, std::shared_ptr<Login>, std::less<>> known_;
};

}  // namespace proxy::access
