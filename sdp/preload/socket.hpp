// A program's TCP socket, which SDP may come to stand in for. Its descriptor is a real, unconnected TCP
// socket, which holds the options and the bound address. Results are counts, or negated errno values.
#pragma once

#include "sdp/preload/epoll.hpp"
#include "sdp/preload/outlet.hpp"

namespace sdp::preload {

class Backlog;

class Socket final : public File, Stream::Observer {
 public:
  static constexpr Kind kKind = Kind::Socket;
  // The kernel must make this call after all.
  static constexpr int kPassOn = INT32_MIN;
  enum class State : std::uint8_t { Fresh, Connecting, Connected, Listening, Bridged };

  Socket(int family, bool is_nonblocking);
  ~Socket() override;

  [[nodiscard]] State state() const { return state_; }
  [[nodiscard]] int family() const { return family_; }
  [[nodiscard]] bool is_emulated() const override {
    return state_ != State::Fresh && state_ != State::Bridged;
  }
  unsigned readiness() override;
  // Tells the epoll sets and threads that wait for it.
  void announce(unsigned events);

  int connect(const Address& destination);
  int listen(int backlog);
  // Returns a descriptor.
  int accept(int flags);
  ssize_t receive(Pieces into, int flags);
  ssize_t send(Pieces pieces, int flags);
  int shutdown(int how);
  int take_error() { return std::exchange(error_, 0); }
  [[nodiscard]] std::size_t unread() const { return outlet_ ? outlet_->stream->unread() : 0; }
  [[nodiscard]] std::size_t unsent() const { return outlet_ ? outlet_->unsent() : 0; }
  [[nodiscard]] bool has_peer() const;
  [[nodiscard]] bool has_names() const { return state_ == State::Connected || state_ == State::Bridged; }
  [[nodiscard]] SocketAddress own_name() const { return own_.to_socket(family_); }
  [[nodiscard]] SocketAddress peer_name() const { return peer_.to_socket(family_); }
  [[nodiscard]] Backlog* backlog() const { return backlog_.get(); }

  // From now on the kernel carries it to us, so that stdio and other processes can use it.
  void bridge();
  // Descriptors 0 to 2 are used by stdio, whose calls we cannot replace.
  void bridge_if_standard_stream();
  void on_last_close() override;
  void abandon() override;

  // Copies of what the real socket holds, so that a read or write needs no system call.
  struct Options {
    Duration receive_timeout{};
    Duration send_timeout{};
    std::size_t send_buffer_bytes = std::size_t{256} * 1024;
    bool reset_on_close = false;
  } options;
  bool nonblocking;
  bool bound = false;
  List<Interest, &Interest::socket_hook> interests;

 private:
  void on_stream_events(unsigned events) override;
  void attach(StreamPtr stream);
  void become(State state);
  void note_stream_state();
  // Of the piece that holds byte `skip`, from there on. Null if it should be copied instead.
  std::shared_ptr<Advert> advertise(Pieces pieces, std::size_t skip);
  void give_up_sdp();
  bool try_sdp(const Route& route, std::uint16_t port);
  int finish_connect();
  [[nodiscard]] bool failed() const { return outlet_ && outlet_->stream->error() != 0; }
  // Until `event` holds, as a blocking call would.
  int block(unsigned event, TimePoint deadline);

  std::unique_ptr<Outlet> outlet_;
  std::unique_ptr<Backlog> backlog_;
  Address own_;
  Address peer_;
  int family_;
  int error_ = 0;
  State state_ = State::Fresh;
  bool error_noted_ = false;
  bool connect_unreported_ = false;  // The next connect() says how the last one ended.
  bool may_fall_back_ = false;
  bool read_shut_ = false;
  bool write_shut_ = false;
};

template <class Visit>
void for_each_socket(Visit visit) {
  for (const Ref<File>& file : all_files()) {
    if (file->kind == File::Kind::Socket) visit(static_cast<Socket&>(*file));
  }
}

inline TimePoint deadline_for(Duration timeout) {
  return timeout == Duration::zero() ? kNever : Clock::now() + timeout;
}

}  // namespace sdp::preload
