#pragma once

#include "proxy/io/channel.hpp"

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
  [[nodiscard]] bool at_end() const override { return stream_->unread() == 0 && stream_->peer_finished(); }
  [[nodiscard]] bool read_failed() const override {
    return stream_->unread() == 0 && error() != 0 && !stream_->peer_finished();
  }
  [[nodiscard]] int error() const override { return stream_->error(); }
  [[nodiscard]] bool connected() const override { return stream_->connected(); }

  std::size_t write(Pieces pieces) override {
    const std::size_t count = stream_->write(pieces);
    bytes_out += count;
    return count;
  }
  void shutdown() override { stream_->shutdown(); }
  void abort() override { stream_->abort(); }

  sdp::Stream* stream() override { return stream_.get(); }
  [[nodiscard]] std::size_t memory_bytes() const override {
    return sizeof *this + stream_->memory_bytes() + Channel::memory_bytes();
  }

 private:
  void on_stream_events(unsigned /*events*/) override { wake_actor(); }

  sdp::StreamPtr stream_;
};

}  // namespace proxy
