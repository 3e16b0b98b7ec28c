// How two members prove the secret to each other without sending it. No I/O; docs/cluster-protocol.md has
// the steps.
#pragma once

#include <span>

#include "proxy/http/request.hpp"
#include "proxy/http/response.hpp"
#include "proxy/http/result.hpp"

namespace proxy::cluster {

inline constexpr Bytes kGreetingPath = "/.sdproxy/member";

// What both ends know afterwards.
struct Session {
  std::string secret;        // The one that they have in common.
  std::string confirmation;  // The caller's first note. Its greeting could have been a recording.
  std::uint64_t seed = 0;    // For the checksums.

  [[nodiscard]] bool is_confirmed_by(Bytes note) const;
};

// The caller's side.
class Greeting {
 public:
  Greeting(std::span<const std::string> secrets, const Address& member);

  [[nodiscard]] std::string request() const;
  [[nodiscard]] Result<Session> check(const http::Response& reply) const;

 private:
  std::span<const std::string> secrets_;
  std::string member_;
  std::string nonce_;
};

struct Welcome {
  Session session;
  std::string head;  // Of the reply, without its blank line.
  Address called;    // It must be ours, or someone has passed on a greeting that was meant for another.
};
Result<Welcome> answer_greeting(std::span<const std::string> secrets, const http::Request& request);

}  // namespace proxy::cluster
