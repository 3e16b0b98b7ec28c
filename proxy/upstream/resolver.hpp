// One worker's DNS: c-ares on its loop, and a cache that honours TTLs. Lookups of one name share a query.
#pragma once

#include <map>

#include "proxy/config/config.hpp"
#include "proxy/io/beacon.hpp"

struct ares_channeldata;
struct ares_addrinfo;

namespace proxy::upstream {

class Resolver : Pinned {
 public:
  struct Answer {
    bool ready = false;
    bool timed_out = false;
    std::vector<Address> addresses;  // Without ports; the two families alternate.
    std::string problem;
    TimePoint expiry;
    Beacon beacon;
  };

  Resolver(Loop& loop, const Config::Dns& config);
  ~Resolver();

  std::shared_ptr<Answer> resolve(Bytes host);
  [[nodiscard]] std::uint64_t queries() const { return queries_; }

 private:
  void on_socket_state(int fd, bool readable, bool writable);
  void on_answer(Answer& answer, int status, const ares_addrinfo* result);
  void process(int read_fd, int write_fd);

  class Socket;
  Loop& loop_;
  ares_channeldata* channel_ = nullptr;
  std::map<int, std::unique_ptr<Socket>> sockets_;
  std::map<std::string, std::shared_ptr<Answer>, std::less<>> answers_;
  Chore timeouts_;
  std::uint64_t queries_ = 0;
};

}  // namespace proxy::upstream
