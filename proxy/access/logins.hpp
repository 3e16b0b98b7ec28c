#pragma once

#include <map>

#include "proxy/access/passwords.hpp"
#include "proxy/access/policy.hpp"
#include "proxy/io/notifier.hpp"

namespace proxy::access {

// One worker's memory of the credentials that it has had checked, so that each is hashed once.
class Logins : Pinned {
 public:
  struct Login {
    enum class State : std::uint8_t { Checking, Valid, Invalid, Busy };
    State state = State::Checking;
    std::string user;
    Notifier settled;
  };

  Logins(Loop& loop, PasswordChecker& checker) : loop_(loop), checker_(checker) {}

  // `authorization` is the value of Proxy-Authorization.
  std::shared_ptr<Login> find(const Policy& policy, Bytes authorization);
  // After the password file has been read again.
  void forget() { known_.clear(); }

 private:
  Loop& loop_;
  PasswordChecker& checker_;
  std::map<std::string, std::shared_ptr<Login>, std::less<>> known_;
};

}  // namespace proxy::access
