// Both ends of a stream's bypass.
#include <cerrno>

#include "sdp/protocol/hub.hpp"

namespace sdp {

using Phase = Bypass::Phase;
using wire::Mid;

bool Stream::may_offer_bypass() const {
  return carrier_ != nullptr && carrier_->terms().bypass && !link()->is_client() && !bypass_ &&
         !bypass_declined_ && !shut_down_;
}

bool Stream::offer_bypass(int descriptor) {
  // Room first: the client matches descriptors to offers by their order.
  if (!may_offer_bypass() || carrier_->reserve_control(0).data() == nullptr) return false;
  bypass_declined_ = !carrier_->pass(descriptor);
  if (bypass_declined_) return false;
  carrier_->commit_frame(id_, {.mid = Mid::BypassOffer}, 0);
  bypass_ = std::make_unique<Bypass>();
  return true;
}

std::size_t Stream::reserve_bypass(std::size_t wanted) {
  if (bypass_phase() != Phase::Open || !may_write()) return 0;
  bypass_->reserved = carrier_->reserve_payload(*this, sizeof(wire::BypassData));
  if (bypass_->reserved.empty()) return 0;
  return std::min<std::size_t>({wanted, std::size_t{credits_.for_payload()} * unit_, UINT32_MAX});
}

void Stream::commit_bypass(std::uint64_t offset, std::size_t count) {
  if (count == 0) return;
  called_ = false;
  const wire::BypassData body{static_cast<std::uint32_t>(count), offset};
  wire::bytes_of(body).copy(bypass_->reserved.data(), sizeof body);
  wire::Header header{.mid = Mid::BypassData};
  credits_.stamp(header, Credits::Kind::Payload, cost_of(count), room());
  carrier_->commit_frame(id_, header, sizeof body);
  hub_.counters.bytes_bypassed += count;
}

void Stream::withdraw_bypass() {
  if (!bypass_ || bypass_->phase == Phase::Withdrawn) return;
  bypass_->phase = Phase::Withdrawn;
  bypass_->must_send = Mid::BypassWithdraw;
  send_later();
}

bool Stream::on_bypass_answer(Mid mid) {
  if (!bypass_ || (mid != Mid::BypassTaken && mid != Mid::BypassDropped)) return false;
  if (mid == Mid::BypassDropped) {
    bypass_declined_ = bypass_->phase != Phase::Withdrawn;
    bypass_.reset();
  } else if (bypass_->phase == Phase::Offered) {
    bypass_->phase = Phase::Open;
  }
  notify(kWritable);
  return true;
}

bool Stream::on_bypass_frame(const wire::Frame& frame, std::unique_ptr<BypassSource> source) {
  const Mid mid = frame.header.mid;
  if (!link()->is_client()) return on_bypass_answer(mid);
  if (mid == Mid::BypassData) return on_bypass_data(frame);
  if (mid == Mid::BypassWithdraw) {
    if (!bypass_) return true;  // It crossed our BypassDropped.
    if (!move_bypassed_to_inbox()) return false;
    drop_bypass();
    return true;
  }
  if (mid != Mid::BypassOffer || bypass_) return false;
  bypass_ = std::make_unique<Bypass>(
      Bypass{.phase = Phase::Open, .must_send = Mid::BypassTaken, .source = std::move(source)});
  bypass_->source && !released_ ? send_later() : drop_bypass();
  return true;
}

bool Stream::on_bypass_data(const wire::Frame& frame) {
  const auto body = wire::load<wire::BypassData>(frame.body);
  if (!body || body->length == 0 || !accept_payload(frame.header, body->length)) return false;
  if (!released_) {
    if (bypass_phase() != Phase::Open) return false;
    if (body->offset != bypass_->offset + bypass_->unread) {
      if (!move_bypassed_to_inbox()) return false;
      bypass_->offset = body->offset;
    }
    bypass_->unread += body->length;
  }
  after_data(frame.header, body->length);
  return true;
}

std::size_t Stream::read_bypassed(Buffer into) {
  into = into.first(std::min(into.size(), bypass_->unread));
  if (into.empty()) return 0;
  if (!bypass_->source->read(bypass_->offset, into)) {
    bypass_.reset();
    carrier_->reset(*this, Mid::AbortConn, ECONNRESET);
    return 0;
  }
  bypass_->offset += into.size();
  bypass_->unread -= into.size();
  on_read(into.size());
  return into.size();
}

bool Stream::move_bypassed_to_inbox() {
  // Small, since this runs on the stacks of other people's threads.
  std::array<char, 8192> buffer;
  for (std::size_t left = std::exchange(bypass_->unread, 0); left > 0;) {
    const Buffer part = Buffer(buffer).first(std::min(buffer.size(), left));
    if (!bypass_->source->read(bypass_->offset, part)) return false;
    inbox_.borrow(hub_.inboxes, {part.data(), part.size()});
    hub_.settle();
    bypass_->offset += part.size();
    left -= part.size();
  }
  return true;
}

void Stream::gather_bypassed() {
  if (bypass_ && !move_bypassed_to_inbox()) carrier_->reset(*this, Mid::AbortConn, ECONNRESET);
}

void Stream::drop_bypass() {
  *bypass_ = {.phase = Phase::Withdrawn, .must_send = Mid::BypassDropped};
  send_later();
}

bool Stream::send_bypass_notice() {
  const std::optional<Mid> mid = bypass_->must_send;
  if (!mid) return true;
  if (carrier_->reserve_control(0).data() == nullptr) return false;
  carrier_->commit_frame(id_, {.mid = *mid}, 0);
  bypass_->must_send.reset();
  if (mid == Mid::BypassDropped) bypass_.reset();
  return true;
}

}  // namespace sdp
