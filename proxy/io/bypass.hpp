// Our end of a stream's bypass: a socket to splice into, or a file that the client reads for itself.
//
// A pipe would save a system call, but its reader can hold its lock for ever, by splicing from it into a full
// socket. Our next write would then stop the worker, non-blocking or not.
#pragma once

#include "proxy/io/channel.hpp"

namespace proxy {

class BypassEnd final : Actor, sdp::Poller::Handler {
 public:
  // For each worker. Each also takes a descriptor of the client's.
  static constexpr int kCountMax = 64;

  // These two make the offer. Null if the stream, the budget or the system cannot do it now.
  static std::unique_ptr<BypassEnd> offer_socket(Loop& loop, sdp::Stream& stream);
  static std::unique_ptr<BypassEnd> offer_file(Loop& loop, sdp::Stream& stream, int file,
                                               std::shared_ptr<const void> owner);
  ~BypassEnd() override;

  [[nodiscard]] bool takes_splices() const { return socket_ && is_open(); }
  [[nodiscard]] bool is_open() const { return stream_.bypass_phase() == sdp::Bypass::Phase::Open; }
  // Null for a socket.
  [[nodiscard]] const void* file_owner() const { return file_owner_.get(); }
  [[nodiscard]] bool was_used() const { return sent_ > 0; }

  // Each returns how many bytes went. After 0, the stream's observer hears when to try again.
  std::size_t splice_from(const Pipe& pipe, std::size_t count);
  std::size_t announce(const FileSpan& span);
  void withdraw();
  // 0 for the usual.
  void limit_unsent(std::size_t bytes) const;

 private:
  BypassEnd(Loop& loop, sdp::Stream& stream);
  static std::unique_ptr<BypassEnd> make(Loop& loop, sdp::Stream& stream);
  void act() override { withdraw(); }
  void on_events(std::uint32_t events) override;
  void commit(std::uint64_t offset, std::size_t count);
  void release();

  sdp::Stream& stream_;
  sdp::UniqueFd socket_;
  std::shared_ptr<const void> file_owner_;
  std::uint64_t sent_ = 0;
  bool is_counted_ = true;
  bool is_full_ = false;
};

}  // namespace proxy
