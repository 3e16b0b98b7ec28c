// One worker's DNS: c-ares on its loop, and a cache that honours TTLs. Lookups of one name share a query.
#pragma once

#include <map>

#include "proxy/config/config.hpp"
#include "proxy/http/result.hpp"
#include "proxy/io/job.hpp"
#include "proxy/io/notifier.hpp"

struct ares_channeldata;
struct ares_addrinfo;

namespace proxy::upstream {

struct Resolved {
  std::vector<Address> addresses;  // The two families alternate.
  std::string full_name;           // Set if a search domain completed the name.
};

class Resolver : Pinned {
 public:
  Resolver(Loop& loop, const Config::Dns& config);
  ~Resolver();

  static constexpr std::size_t kAddressesToTry = 32;

  // `name` may be an address. A final dot keeps search domains off it. Gives at least one address.
  Task<Result<Resolved>> resolve(Job& job, Bytes name, std::uint16_t port,
                                 std::size_t most = kAddressesToTry);
  // By reverse DNS or the hosts file; empty if it has none.
  Task<std::string> name_of(Job& job, Address address);
  // Starts the query that a resolve() will soon want.
  void prepare(Bytes name) {
    if (!Address::parse_ip(name)) look_up(name);
  }
  [[nodiscard]] std::uint64_t queries() const { return queries_; }

 private:
  struct Answer {
    std::string name;
    Resolved found;  // Without ports.
    std::string problem;
    TimePoint expiry;
    TimePoint ask_for_ipv4_at;
    Notifier on_ready;
    bool ready = false;
    bool timed_out = false;
  };
  using AnswerPtr = std::shared_ptr<Answer>;

  // True if it is new, and must be asked for.
  std::pair<AnswerPtr, bool> answer_for(Bytes name);
  AnswerPtr look_up(Bytes name);
  void ask_for_name(const Address& address, const AnswerPtr& answer);
  void ask(ares_channeldata* channel, const std::string& name, int family, const AnswerPtr& answer);
  void on_answer(Answer& answer, int status, const ares_addrinfo* result);
  void on_socket_state(int fd, bool readable, bool writable);
  void process(int read_fd, int write_fd);

  class Socket;
  Loop& loop_;
  ares_channeldata* channel_ = nullptr;
  ares_channeldata* hosts_file_ = nullptr;
  std::map<int, std::unique_ptr<Socket>> sockets_;
  std::map<std::string, AnswerPtr, std::less<>> answers_;
  DeferredCall timeouts_;
  std::uint64_t queries_ = 0;
};

}  // namespace proxy::upstream
