#include "proxy/upstream/resolver.hpp"

#include <ares.h>
#include <netdb.h>

#include <algorithm>

#include "proxy/http/text.hpp"

namespace proxy::upstream {
namespace {

constexpr std::size_t kAnswersMax = 16384;
// The hosts file has no TTL and a failure none that we can see; both are looked at again this soon.
constexpr int kSecondsMin = 1;
constexpr int kSecondsMax = 6 * 3600;
// c-ares waits for both families, and some servers never answer for IPv6. After this long we also ask for
// IPv4 alone.
constexpr auto kIpv6Patience = std::chrono::milliseconds(100);
// Newer c-ares has a cache of its own, which can keep "no address" for an hour. A life of zero turns it off.
#ifdef ARES_OPT_QUERY_CACHE
constexpr int kOwnCacheOption = ARES_OPT_QUERY_CACHE;
#else
constexpr int kOwnCacheOption = 0;
#endif

// The name that DNS was asked in the end, if that is `name` with a search domain.
std::string completion_of(const std::string& name, const ares_addrinfo& result) {
  // Where there is a CNAME, some versions of c-ares give its target as the name.
  const char* asked =
      result.cnames != nullptr && result.cnames->alias != nullptr ? result.cnames->alias : result.name;
  std::string full_name = http::lowered(http::trim(asked != nullptr ? asked : "", "."));
  return full_name.starts_with(name + ".") ? full_name : "";
}

std::vector<Address> alternate_families(const std::vector<Address>& addresses) {
  std::array<std::vector<Address>, 2> families;
  for (const Address& address : addresses) families[address.is_v4() ? 0 : 1].push_back(address);
  std::vector<Address> mixed;
  for (std::size_t index = 0; mixed.size() < addresses.size(); ++index) {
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
  int status = ares_init_options(
      &channel_, &options, ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_SOCK_STATE_CB | kOwnCacheOption);
  std::string servers;
  for (const Address& server : config.servers) servers += (servers.empty() ? "" : ",") + server.text();
  if (status == ARES_SUCCESS && !servers.empty())
    status = ares_set_servers_ports_csv(channel_, servers.c_str());
  std::string only_the_file = "f";
  options.lookups = only_the_file.data();
  if (status == ARES_SUCCESS) status = ares_init_options(&hosts_file_, &options, ARES_OPT_LOOKUPS);
  if (status != ARES_SUCCESS)
    throw std::runtime_error(std::string("cannot start the DNS resolver: ") + ares_strerror(status));
}

Resolver::~Resolver() {
  ares_destroy(hosts_file_);
  ares_destroy(channel_);
}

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

Task<Result<Resolved>> Resolver::resolve(Job& job, Bytes name, std::uint16_t port, std::size_t most) {
  if (const auto literal = Address::parse_ip(name, port))
    co_return Resolved{.addresses = std::vector(1, *literal)};
  const AnswerPtr answer = look_up(name);
  Waiter waiter(job, answer->on_ready);
  while (!waiter.holds([&answer] { return answer->ready; })) {
    if (job.expired(answer->ask_for_ipv4_at)) {
      answer->ask_for_ipv4_at = kNever;
      ask(channel_, answer->name, AF_INET, answer);
      continue;
    }
    co_await job.wait(answer->ask_for_ipv4_at);
  }
  Resolved found = answer->found;
  found.addresses.resize(std::min(found.addresses.size(), most));
  for (Address& address : found.addresses) address.port = port;
  if (!found.addresses.empty()) co_return found;
  std::string cause = http::join("cannot resolve ", name, ": ", answer->problem);
  if (answer->timed_out) co_return http::Failure{504, "dns_timeout", std::move(cause)};
  co_return http::Failure{502, "dns_error", std::move(cause)};
}

Task<std::string> Resolver::name_of(Job& job, Address address) {
  const std::pair<AnswerPtr, bool> entry = answer_for(address.ip_text());
  const AnswerPtr& answer = entry.first;
  if (entry.second) ask_for_name(address, answer);
  Waiter waiter(job, answer->on_ready);
  while (!waiter.holds([&answer] { return answer->ready; })) co_await job.wait(kNever);
  co_return answer->found.full_name;
}

void Resolver::ask_for_name(const Address& address, const AnswerPtr& answer) {
  // This call gives no TTL.
  static constexpr auto kNameLife = std::chrono::minutes(1);
  const auto on_result = [](void* context, int status, int /*timeouts*/, hostent* host) {
    const std::unique_ptr<AnswerPtr> held(static_cast<AnswerPtr*>(context));
    if (status == ARES_EDESTRUCTION) return;
    Answer& named = **held;
    if (status == ARES_SUCCESS) named.found.full_name = http::lowered(http::trim(host->h_name, "."));
    named.expiry = Clock::now() + kNameLife;
    named.ready = true;
    named.on_ready.notify();
  };
  const int size = address.is_v4() ? sizeof(in_addr) : sizeof(in6_addr);
  ares_gethostbyaddr(channel_, &address.ip[address.ip.size() - size], size, address.family(), on_result,
                     new AnswerPtr(answer));
  process(ARES_SOCKET_BAD, ARES_SOCKET_BAD);
}

std::pair<Resolver::AnswerPtr, bool> Resolver::answer_for(Bytes name) {
  const auto known = answers_.find(name);
  if (known != answers_.end() && (!known->second->ready || loop_.now() < known->second->expiry))
    return {known->second, false};
  if (answers_.size() >= kAnswersMax) answers_.clear();
  auto answer = answers_[std::string(name)] = std::make_shared<Answer>();
  answer->name = name;
  ++queries_;
  return {answer, true};
}

Resolver::AnswerPtr Resolver::look_up(Bytes name) {
  const auto [answer, is_new] = answer_for(name);
  if (!is_new) return answer;
  answer->ask_for_ipv4_at = loop_.now() + kIpv6Patience;
  // c-ares matches no line of the hosts file to a name that ends in a dot.
  if (name.ends_with('.')) ask(hosts_file_, std::string(name.substr(0, name.size() - 1)), AF_UNSPEC, answer);
  if (!answer->ready) ask(channel_, answer->name, AF_UNSPEC, answer);
  return answer;
}

void Resolver::ask(ares_channeldata* channel, const std::string& name, int family, const AnswerPtr& answer) {
  struct Query {
    Resolver& resolver;
    AnswerPtr answer;
    bool has_last_word;  // The other queries count only if they find something.
  };
  // Newer c-ares finds no hosts file at all if it is given this flag without the variable.
  static const int other_hosts_file = std::getenv("CARES_HOSTS") != nullptr ? ARES_AI_ENVHOSTS : 0;
  const ares_addrinfo_hints hints{
      .ai_flags = ARES_AI_NOSORT | other_hosts_file, .ai_family = family, .ai_socktype = SOCK_STREAM};
  const auto on_result = [](void* context, int status, int /*timeouts*/, ares_addrinfo* result) {
    const std::unique_ptr<Query> query(static_cast<Query*>(context));
    const bool found = status == ARES_SUCCESS && result->nodes != nullptr;
    const bool counts = query->answer->ready ? found && query->has_last_word : found || query->has_last_word;
    if (counts && status != ARES_EDESTRUCTION) query->resolver.on_answer(*query->answer, status, result);
    if (result != nullptr) ares_freeaddrinfo(result);
  };
  ares_getaddrinfo(channel, name.c_str(), nullptr, &hints, on_result,
                   new Query{*this, answer, channel == channel_ && family == AF_UNSPEC});
  process(ARES_SOCKET_BAD, ARES_SOCKET_BAD);
}

void Resolver::on_answer(Answer& answer, int status, const ares_addrinfo* result) {
  int seconds = status == ARES_SUCCESS ? kSecondsMax : kSecondsMin;
  std::vector<Address> addresses;
  if (status == ARES_SUCCESS) {
    for (const auto* node = result->nodes; node != nullptr; node = node->ai_next) {
      if (const auto address = Address::from(node->ai_addr)) addresses.push_back(*address);
      seconds = std::min(seconds, node->ai_ttl);
    }
    for (const auto* alias = result->cnames; alias != nullptr; alias = alias->next) {
      if (alias->ttl > 0) seconds = std::min(seconds, alias->ttl);
    }
    answer.found.full_name = completion_of(answer.name, *result);
  }
  answer.found.addresses = alternate_families(addresses);
  if (addresses.empty()) answer.problem = ares_strerror(status == ARES_SUCCESS ? ARES_ENODATA : status);
  answer.timed_out = status == ARES_ETIMEOUT;
  answer.expiry = loop_.now() + std::chrono::seconds(std::max(seconds, kSecondsMin));
  answer.ready = true;
  answer.on_ready.notify();
}

}  // namespace proxy::upstream
