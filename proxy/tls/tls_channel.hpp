#pragma once

#include "proxy/io/channel.hpp"
#include "proxy/tls/session.hpp"

namespace proxy::tls {

// The plain text of a TLS connection over any other channel, once the handshake is done.
class TlsChannel final : public Channel {
 public:
  TlsChannel(Loop& loop, std::unique_ptr<Channel> below, SessionPtr session);
  // Gives `below` back to its actor at the end.
  TlsChannel(Loop& loop, Channel& below, SessionPtr session);
  ~TlsChannel() override;

  Bytes peek(std::size_t most) override;
  void consume(std::size_t count) override;
  std::size_t read(Buffer into) override;
  bool has_input() override;
  bool peer_finished() override { return ended_ || below_->peer_finished(); }
  [[nodiscard]] bool at_end() const override { return ended_ && unread_.empty() && !broken_; }
  [[nodiscard]] bool read_failed() const override { return ended_ && unread_.empty() && broken_; }
  [[nodiscard]] int error() const override;
  [[nodiscard]] bool connected() const override { return true; }
  [[nodiscard]] Transport transport() const override { return below_->transport(); }
  [[nodiscard]] std::size_t unread_bytes() const override { return unread_.size() + below_->unread_bytes(); }
  std::size_t write(Pieces pieces) override;
  void reset_on_close(bool reset) override;
  void shutdown() override;
  void abort() override;
  void cork(bool corked) override { below_->cork(corked); }
  void limit_unsent(std::size_t bytes) override { below_->limit_unsent(bytes); }
  [[nodiscard]] Ring ring() const override { return below_->ring(); }
  [[nodiscard]] std::size_t memory_bytes() const override;

 private:
  bool flush_below() override;
  std::size_t decrypt(Buffer into);
  void encrypt(Bytes plain);
  void send_output();
  void send_close_alert();
  void on_event_below();

  DeferredCall events_below_ = DeferredCall::passing_on_events(loop_, [this] { on_event_below(); });
  std::unique_ptr<Channel> owned_;
  Channel* below_;
  Actor* earlier_actor_;
  SessionPtr session_;
  sdp::ByteQueue unread_;
  bool starved_ = false;  // OpenSSL has no whole record.
  bool ended_ = false;
  bool broken_ = false;
  bool wide_ = false;  // The budget has paid for a large write that waits below.
  bool cut_short_ = false;
  bool closing_ = false;
  bool owes_shutdown_ = false;
};

}  // namespace proxy::tls
