#include <fmt/ranges.h>

#include <cstring>

#include "sdp/base/limits.hpp"
#include "sdp/tools/perf/modes.hpp"

namespace sdp::perf {
namespace {

class Visitor;

struct Tally {
  std::size_t open = 0;
  Visitor* counting = nullptr;  // Waits for `open` to reach a number.
  std::vector<char> scratch = std::vector<char>(std::size_t{256} * 1024);
};

class Visitor final : public Endpoint {
 public:
  template <class... Connection>
  explicit Visitor(Tally& tally, Connection&&... connection)
      : Endpoint(std::forward<Connection>(connection)...), tally_(tally) {
    ++tally_.open;
    recount();
  }

  ~Visitor() override {
    if (tally_.counting == this) tally_.counting = nullptr;
    --tally_.open;
    recount();
  }

 private:
  void recount() {
    if (tally_.counting == nullptr || tally_.counting->command_.amount != tally_.open - 1) return;
    std::exchange(tally_.counting, nullptr)->report();
  }

  void report() {
    Report reply{resident_bytes(), {}};
    describe().copy(reply.description.data(), reply.description.size() - 1);
    send(wire::bytes_of(reply));
  }

  void send(Bytes bytes) { unsent_.append(bytes.substr(unsent_.empty() ? write(bytes) : 0)); }

  void begin() {
    if (command_.verb == Command::Describe) return report();
    if (command_.verb != Command::AwaitConnections) {
      left_ = command_.amount;
      return;
    }
    tally_.counting = this;
    recount();
  }

  // False when there is nothing to read.
  bool take() {
    if (left_ == 0) {
      const std::size_t count =
          read(Buffer(reinterpret_cast<char*>(&command_), sizeof command_).subspan(command_bytes_));
      command_bytes_ = (command_bytes_ + count) % sizeof command_;
      if (count > 0 && command_bytes_ == 0) begin();
      return count > 0;
    }
    const std::size_t count =
        read(Buffer(tally_.scratch).first(std::min<std::uint64_t>(left_, tally_.scratch.size())));
    left_ -= count;
    if (count > 0 && command_.verb == Command::Echo) send({tally_.scratch.data(), count});
    if (left_ == 0 && command_.verb == Command::Sink) report();
    return count > 0;
  }

  void on_ready() override {
    if (!unsent_.empty()) unsent_.erase(0, write(unsent_));
    while (unsent_.empty() && take()) {
    }
    if (error() != 0) delete this;
  }

  Tally& tally_;
  std::string unsent_;
  std::uint64_t left_ = 0;
  Command command_{};
  std::uint8_t command_bytes_ = 0;
};

struct Host final : Acceptor {
  bool has_room(Transport /*transport*/) override { return true; }
  void accept(StreamPtr stream) override { new Visitor(tally, std::move(stream)); }
  void on_refused(Transport transport, Refusal /*reason*/) override {
    fmt::print(stderr, "sdp-perf: refused a {} client\n", name_of(transport));
  }

  Tally tally;
};

UniqueFd listen_tcp(const Address& address) {
  UniqueFd opened(socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK, 0));
  const int on = 1;
  const SocketAddress name = address.to_socket();
  setsockopt(opened.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  return bind(opened.get(), name.get(), name.length) == 0 && ::listen(opened.get(), INT32_MAX) == 0
             ? std::move(opened)
             : UniqueFd{};
}

}  // namespace

void serve(const Options& options) {
  Loop loop(options.share_links);
  Host host;
  UniqueFd tcp;
  Poller::Callback on_tcp([&] {
    while (UniqueFd client{accept4(tcp.get(), nullptr, nullptr, SOCK_NONBLOCK)})
      new Visitor(host.tally, loop, std::move(client));
  });
  std::vector<std::unique_ptr<Listener>> listeners;
  std::vector<std::string_view> names;
  const Address& address = options.route.destination;
  for (const Transport transport : kTransports) {
    if (options.route.transport.value_or(transport) != transport) continue;
    auto listener = transport == Transport::Tcp ? nullptr : listen(transport, {address});
    if (transport == Transport::Tcp) tcp = listen_tcp(address);
    if (transport == Transport::Tcp ? !tcp : !listener) {
      if (transport == Transport::Verbs && !options.route.transport) continue;
      throw Failure(Exit::CannotListen, fmt::format("cannot listen on {} ({}): {}", address.text(),
                                                    name_of(transport), std::strerror(errno)));
    }
    names.push_back(name_of(transport));
    if (!listener) continue;
    listener->start(loop.poller, [&](std::unique_ptr<LinkRequest> request) {
      loop.engine.accept(std::move(request), host);
    });
    listeners.push_back(std::move(listener));
  }
  if (tcp) loop.poller.add(tcp.get(), EPOLLIN | EPOLLET, on_tcp);
  fmt::print(stderr, "sdp-perf: listening on {} ({})\n", address.text(), fmt::join(names, ", "));
  for (;;) loop.step();
}

}  // namespace sdp::perf
