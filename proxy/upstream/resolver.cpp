#include "proxy/upstream/resolver.hpp"

#include <ares.h>

#include <algorithm>

namespace proxy::upstream {
namespace {

constexpr std::size_t kAnswersMax = 16384;
constexpr std::size_t kAddressesMax = 32;
// The hosts file has no TTL and a failure none that we can see; both are looked at again this soon.
constexpr int kSecondsMin = 1;
constexpr int kSecondsMax = 6 * 3600;

std::vector<Address> alternate_families(const std::vector<Address>& addresses) {
  std::array<std::vector<Address>, 2> families;
  for (const Address& address : addresses) families[address.is_v4() ? 0 : 1].push_back(address);
  std::vector<Address> mixed;
  for (std::size_t index = 0; mixed.size() < std::min(addresses.size(), kAddressesMax); ++index) {
    for (const auto& family : families) {
      if (index < family.size()) mixed.push_back(family[index]);
    }
  }
  return mixed;
}

}  // namespace

class Resolver::Socket final : public sdp::Poller::Handler {
 public:
  Socket(Resolver& resolver, int fd, std::uint32_t events) : resolver_(resolver), fd_(fd) {
    resolver.loop_.poller().add(fd, events, *this);
  }
  ~Socket() { resolver_.loop_.poller().remove(fd_, *this); }

 private:
  void on_events(std::uint32_t events) override {
    resolver_.process((events & ~EPOLLOUT) != 0 ? fd_ : ARES_SOCKET_BAD,
                      (events & EPOLLOUT) != 0 ? fd_ : ARES_SOCKET_BAD);
  }
  Resolver& resolver_;
  int fd_;
};

Resolver::Resolver(Loop& loop, const Config::Dns& config)
    : loop_(loop), timeouts_(loop, [this] { process(ARES_SOCKET_BAD, ARES_SOCKET_BAD); }) {
  ares_options options{};
  options.timeout = static_cast<int>(config.timeout.count());
  options.tries = 2;
  options.sock_state_cb_data = this;
  options.sock_state_cb = [](void* self, ares_socket_t fd, int readable, int writable) {
    static_cast<Resolver*>(self)->on_socket_state(fd, readable != 0, writable != 0);
  };
  int status =
      ares_init_options(&channel_, &options, ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_SOCK_STATE_CB);
  std::string servers;
  for (const Address& server : config.servers) servers += (servers.empty() ? "" : ",") + server.text();
  if (status == ARES_SUCCESS && !servers.empty())
    status = ares_set_servers_ports_csv(channel_, servers.c_str());
  if (status != ARES_SUCCESS)
    throw std::runtime_error(std::string("cannot start the DNS resolver: ") + ares_strerror(status));
}

Resolver::~Resolver() { ares_destroy(channel_); }

void Resolver::on_socket_state(int fd, bool readable, bool writable) {
  sockets_.erase(fd);
  if (readable || writable)
    sockets_[fd] =
        std::make_unique<Socket>(*this, fd, (readable ? EPOLLIN : 0U) | (writable ? EPOLLOUT : 0U));
}

void Resolver::process(int read_fd, int write_fd) {
  ares_process_fd(channel_, read_fd, write_fd);
  if (timeval next{}; ares_timeout(channel_, nullptr, &next) != nullptr) {
    timeouts_.run_by(loop_.now() + std::chrono::seconds(next.tv_sec) +
                     std::chrono::microseconds(next.tv_usec));
  }
}

std::shared_ptr<Resolver::Answer> Resolver::resolve(Bytes host) {
  const auto known = answers_.find(host);
  if (known != answers_.end() && (!known->second->ready || loop_.now() < known->second->expiry))
    return known->second;
  if (answers_.size() >= kAnswersMax) answers_.clear();
  const std::string name(host);
  auto answer = answers_[name] = std::make_shared<Answer>();
  ++queries_;

  using Query = std::pair<Resolver*, std::shared_ptr<Answer>>;
  const ares_addrinfo_hints hints{
      .ai_flags = ARES_AI_NOSORT | ARES_AI_ENVHOSTS, .ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
  const auto on_result = [](void* context, int status, int /*timeouts*/, ares_addrinfo* result) {
    const std::unique_ptr<Query> query(static_cast<Query*>(context));
    if (status != ARES_EDESTRUCTION) query->first->on_answer(*query->second, status, result);
    if (result != nullptr) ares_freeaddrinfo(result);
  };
  ares_getaddrinfo(channel_, name.c_str(), nullptr, &hints, on_result, new Query(this, answer));
  process(ARES_SOCKET_BAD, ARES_SOCKET_BAD);
  return answer;
}

void Resolver::on_answer(Answer& answer, int status, const ares_addrinfo* result) {
  int seconds = status == ARES_SUCCESS ? kSecondsMax : kSecondsMin;
  if (status == ARES_SUCCESS) {
    for (const auto* node = result->nodes; node != nullptr; node = node->ai_next) {
      if (const auto address = Address::from(node->ai_addr)) answer.addresses.push_back(*address);
      seconds = std::min(seconds, node->ai_ttl);
    }
    for (const auto* alias = result->cnames; alias != nullptr; alias = alias->next) {
      if (alias->ttl > 0) seconds = std::min(seconds, alias->ttl);
    }
  }
  answer.addresses = alternate_families(answer.addresses);
  if (answer.addresses.empty())
    answer.problem = ares_strerror(status == ARES_SUCCESS ? ARES_ENODATA : status);
  answer.timed_out = status == ARES_ETIMEOUT;
  answer.expiry = loop_.now() + std::chrono::seconds(std::max(seconds, kSecondsMin));
  answer.ready = true;
  answer.beacon.signal();
}

}  // namespace proxy::upstream
