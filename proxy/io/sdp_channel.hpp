#pragma once

#include "proxy/io/bypass.hpp"

namespace proxy {

class SdpChannel final : public Channel, sdp::Stream::Observer {
 public:
  SdpChannel(Loop& loop, sdp::StreamPtr stream) : Channel(loop), stream_(std::move(stream)) {
    stream_->observe(this);
  }

  Bytes peek(std::size_t most) override {
    iovec first{};
    stream_->peek({&first, 1});
    return sdp::bytes_of(first).substr(0, most);
  }
  void consume(std::size_t count) override {
    bytes_in += count;
    stream_->consume(count);
  }
  std::size_t read(Buffer into) override {
    const std::size_t count = stream_->copy(0, into);
    consume(count);
    return count;
  }
  bool has_input() override { return stream_->unread() > 0 || stream_->peer_finished() || error() != 0; }
  bool peer_finished() override { return stream_->peer_finished(); }
  [[nodiscard]] bool at_end() const override { return stream_->unread() == 0 && stream_->peer_finished(); }
  [[nodiscard]] bool read_failed() const override {
    return stream_->unread() == 0 && error() != 0 && !stream_->peer_finished();
  }
  [[nodiscard]] int error() const override { return stream_->error(); }
  [[nodiscard]] bool connected() const override { return stream_->connected(); }
  [[nodiscard]] Transport transport() const override {
    return stream_->link() != nullptr ? stream_->link()->transport() : Transport::Tcp;
  }

  std::size_t write(Pieces pieces) override {
    const std::size_t count = stream_->write(pieces);
    bytes_out += count;
    return count;
  }
  void shutdown() override { stream_->shutdown(); }
  void abort() override { stream_->abort(); }

  [[nodiscard]] bool shows_buffers() const override { return true; }
  Pieces reserve(std::size_t wanted, std::span<iovec> pieces) override {
    return stream_->reserve_pieces(wanted, pieces);
  }
  void commit(Pieces reserved, std::size_t count) override {
    bytes_out += count;
    stream_->commit_pieces(reserved, count);
  }
  std::size_t peek_all(std::span<iovec> pieces) override { return stream_->peek(pieces); }
  [[nodiscard]] bool can_lend() const override { return stream_->can_advertise(); }
  [[nodiscard]] bool would_lend(std::size_t size) const override { return stream_->would_advertise(size); }
  std::shared_ptr<Loan> lend(Bytes bytes, std::shared_ptr<const void> owner) override {
    return stream_->advertise_regardless(bytes, std::move(owner));
  }

  [[nodiscard]] bool can_splice() const override { return bypass_ && bypass_->takes_splices(); }
  void invite_splice() override;
  void limit_unsent(std::size_t bytes) override {
    if (bypass_) bypass_->limit_unsent(bytes);
  }
  std::size_t splice_from(const Pipe& pipe, std::size_t count) override;
  std::optional<std::size_t> pass_file(const FileSpan& span,
                                       const std::shared_ptr<const void>& owner) override;
  bool recall_file() override;

  [[nodiscard]] Ring ring() const override { return {stream_->ring_depth(), stream_->ring_used()}; }
  [[nodiscard]] std::size_t memory_bytes() const override {
    return sizeof *this + stream_->memory_bytes() + Channel::memory_bytes();
  }

 private:
  void on_stream_events(unsigned /*events*/) override {
    if (bypass_ && stream_->bypass_phase() == sdp::Bypass::Phase::None) bypass_.reset();
    wake_actor();
  }

  sdp::StreamPtr stream_;
  std::unique_ptr<BypassEnd> bypass_;
};

}  // namespace proxy
