#pragma once

#include "proxy/io/channel.hpp"

namespace proxy {

// Edge-triggered, and remembers what the kernel last said, so that it makes no call that must fail.
// A socket joins the poller only when it first has to wait: a short connection may never.
class TcpChannel final : public Channel, sdp::Poller::Handler {
 public:
  // Without this limit on the kernel's queue, each peer that stops reading holds megabytes there, and a few
  // hundred put every TCP socket of the host under memory pressure.
  static constexpr std::size_t kUnsentBytesMax = std::size_t{256} * 1024;

  TcpChannel(Loop& loop, sdp::UniqueFd socket);
  ~TcpChannel() override;
  // Connected, failed or neither yet.
  static std::unique_ptr<TcpChannel> connect(Loop& loop, const Address& address);

  Bytes peek(std::size_t most) override;
  void consume(std::size_t count) override;
  std::size_t read(Buffer into) override;
  std::size_t read_pieces(Pieces into) override;
  bool has_input() override;
  bool peer_finished() override;
  [[nodiscard]] bool at_end() const override { return ended_ && unread_.empty() && error_ == 0; }
  [[nodiscard]] bool read_failed() const override { return ended_ && unread_.empty() && error_ != 0; }
  [[nodiscard]] int error() const override { return error_ != 0 ? error_ : write_error_; }
  [[nodiscard]] bool connected() const override { return connected_; }
  [[nodiscard]] std::size_t unread_bytes() const override;
  std::size_t write(Pieces pieces) override;
  void expect_close() override { closing_ = true; }
  void reset_on_close(bool reset) override;
  void shutdown() override;
  void abort() override { reset_on_close(true); }
  [[nodiscard]] std::size_t memory_bytes() const override;

  [[nodiscard]] bool can_splice() const override { return true; }
  [[nodiscard]] bool holds_input() const override { return !unread_.empty(); }
  std::size_t splice_into(const Pipe& pipe, std::size_t most) override;
  std::size_t splice_from(const Pipe& pipe, std::size_t count) override;
  std::optional<std::size_t> send_file(const FileSpan& span) override;
  void cork(bool corked) override;
  void limit_unsent(std::size_t bytes) override {
    limit_unsent(socket_.get(), bytes != 0 ? bytes : kUnsentBytesMax);
  }
  // Accepted sockets inherit a listener's.
  static void limit_unsent(int socket, std::size_t bytes);

 private:
  void on_events(std::uint32_t events) override;
  void watch();
  void hear_input(bool wanted);
  std::size_t receive(Buffer into);
  std::size_t after_receive(ssize_t result, std::size_t wanted);
  std::size_t after_read(ssize_t result);
  std::size_t after_write(ssize_t result);

  sdp::ByteQueue unread_;
  sdp::UniqueFd socket_;
  std::uint32_t peeked_ = 0;  // Bytes that wait in the loop's scratch buffer for consume().
  std::uint8_t error_ = 0;
  std::uint8_t write_error_ = 0;
  std::uint8_t unheeded_ = 0;  // Arrivals since the last read.
  bool muted_ = false;
  bool readable_ = true;
  bool writable_ = true;
  bool hung_up_ = false;
  bool ended_ = false;
  bool watched_ = false;
  bool connected_ = true;
  bool closing_ = false;
};

}  // namespace proxy
