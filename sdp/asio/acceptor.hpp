#pragma once

#include <deque>

#include "sdp/asio/stream.hpp"

namespace sdp::asio {

// Listens on every fabric that this host has.
class Acceptor final : sdp::Acceptor, Pinned {
 public:
  static constexpr std::size_t kBacklog = 65536;

  // Throws boost::system::system_error if no fabric can listen on `address`, whose port may not be 0.
  Acceptor(Driver& driver, const Address& address);
  ~Acceptor();

  // Completes with void(ErrorCode), once `stream` is the next connection. One call at a time.
  template <class Token>
  auto async_accept(Stream& stream, Token&& token) {
    const auto start = [this, &stream](auto handler) { start_accept(stream, std::move(handler)); };
    return boost::asio::async_initiate<Token, void(ErrorCode)>(start, token);
  }

 private:
  void start_accept(Stream& stream, boost::asio::any_completion_handler<void(ErrorCode)> handler);
  void hand_over();
  bool has_room(Transport /*transport*/) override { return waiting_.size() < kBacklog; }
  void accept(StreamPtr stream) override;
  void on_refused(Transport /*transport*/, Refusal /*reason*/) override {}

  Driver& driver_;
  std::vector<std::unique_ptr<Listener>> listeners_;
  std::deque<StreamPtr> waiting_;
  boost::asio::any_completion_handler<void(ErrorCode)> on_accept_;
  Stream* target_ = nullptr;
};

}  // namespace sdp::asio
