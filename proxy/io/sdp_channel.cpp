#include "proxy/io/sdp_channel.hpp"

#include <unistd.h>

namespace proxy {

void SdpChannel::invite_splice() {
  if (!bypass_) bypass_ = BypassEnd::offer_socket(loop_, *stream_);
}

std::size_t SdpChannel::splice_from(const Pipe& pipe, std::size_t count) {
  if (can_splice()) {
    count = bypass_->splice_from(pipe, count);
    bytes_out += count;
    return count;
  }
  // The bypass has gone since the pipe was filled.
  const Buffer room = stream_->reserve(count);
  count = room.empty() ? 0 : std::max<ssize_t>(::read(pipe.read_end.get(), room.data(), room.size()), 0);
  stream_->commit(count);
  bytes_out += count;
  return count;
}

std::optional<std::size_t> SdpChannel::pass_file(const FileSpan& span,
                                                 const std::shared_ptr<const void>& owner) {
  // Not to a client that has stopped reading.
  if (!bypass_ && stream_->may_offer_bypass() && !stream_->reserve(1).empty())
    bypass_ = BypassEnd::offer_file(loop_, *stream_, span.descriptor, owner);
  if (!bypass_) return std::nullopt;
  if (bypass_->file_owner() != owner.get() && bypass_->is_open()) bypass_->withdraw();
  if (!bypass_->is_open()) return std::nullopt;
  const std::size_t count = bypass_->announce(span);
  bytes_out += count;
  return count;
}

bool SdpChannel::recall_file() {
  if (!bypass_ || bypass_->file_owner() == nullptr) return true;
  if (stream_->bypass_phase() != sdp::Bypass::Phase::Withdrawn) bypass_->withdraw();
  return !bypass_->was_used();
}

}  // namespace proxy
