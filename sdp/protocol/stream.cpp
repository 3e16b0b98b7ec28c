#include "sdp/protocol/stream.hpp"

#include <cerrno>

#include "sdp/base/invariant.hpp"
#include "sdp/protocol/hub.hpp"
#include "sdp/protocol/link.hpp"

namespace sdp {

using Kind = Credits::Kind;
using wire::Mid;

void StreamCloser::operator()(Stream* stream) const { stream->release(); }

StreamPtr Stream::create(Hub& hub, std::uint16_t client_port) {
  return StreamPtr(new Stream(hub, client_port));
}

Stream::~Stream() {
  inbox_.consume(hub_.inboxes, inbox_.size());
  if (charged_ != 0) hub_.budget.release(ring_bytes(charged_, unit_));
}

bool Stream::attach(StreamCarrier& carrier, std::uint32_t id, bool must_open) {
  const LinkTerms& terms = carrier.terms();
  if (!hub_.budget.reserve(ring_bytes(terms.own_ring, terms.unit))) return false;
  turn_hook.unlink();
  carrier_ = &carrier;
  must_open_ = must_open;
  id_ = id;
  unit_ = terms.unit;
  charged_ = depth_ = terms.own_ring;
  credits_ = Credits(terms.peer_ring, terms.own_ring, terms.first_sequence);
  connected_ = true;
  set_depth(depth_min());
  return true;
}

void Stream::detach(int error) {
  // What arrived can still be read, unless it is we who gave up on it.
  if (bypass_ && error != ECONNABORTED) static_cast<void>(move_bypassed_to_inbox());
  bypass_.reset();
  carrier_ = nullptr;
  dirty_hook.unlink();
  grown_hook.unlink();
  if (released_) {
    delete this;
  } else {
    fail(error);
  }
}

void Stream::fail(int error) {
  turn_hook.unlink();
  error_ = static_cast<std::uint8_t>(error);
  notify(kReadable | kWritable | kClosed);
}

void Stream::release() {
  if (unread() > 0) abort();
  observer_ = nullptr;
  ready_hook.unlink();
  if (carrier_ == nullptr) {
    delete this;
    return;
  }
  released_ = true;
  turn_hook.unlink();
  wants_credit_ = false;
  if (bypass_ && link()->is_client()) drop_bypass();
  shutdown();
  carrier_->on_released();
}

void Stream::notify(unsigned events) {
  if (released_) return;
  events_ |= events;
  hub_.ready.enqueue(*this);
}

void Stream::deliver_events() {
  const unsigned events = std::exchange(events_, 0);
  // The line must move on even if this one writes nothing.
  if (called_ && carrier_ != nullptr) carrier_->mark_dirty();
  if (observer_ != nullptr) observer_->on_stream_events(events);
}

Address Stream::peer_address() const {
  return link()->is_client() ? link()->peer_address() : link()->peer_address().with_port(client_port_);
}

Address Stream::own_address() const {
  // A queue pair of its own has a real port, which is the one that the server sees.
  const bool labelled =
      link()->is_client() && (carrier_->shared() || link()->transport() == Transport::Local);
  return labelled ? link()->own_address().with_port(client_port_) : link()->own_address();
}

std::size_t Stream::memory_bytes() const {
  return sizeof(Stream) + inbox_.memory_bytes() + (carrier_ != nullptr ? link()->memory_share_bytes() : 0);
}

std::size_t Stream::peek(std::span<iovec> pieces) const { return inbox_.peek(hub_.inboxes, pieces); }

std::size_t Stream::copy(std::size_t skip, Buffer into) const {
  return inbox_.copy(hub_.inboxes, skip, into);
}

std::size_t Stream::read(Buffer into) {
  const std::size_t count = copy(0, into);
  consume(count);
  return bypass_ ? count + read_bypassed(into.subspan(count)) : count;
}

void Stream::consume(std::size_t count) {
  if (count == 0) return;
  inbox_.consume(hub_.inboxes, count);
  if (carrier_ != nullptr) on_read(count);
}

void Stream::on_read(std::size_t count) {
  read_lately_ = static_cast<std::uint32_t>(std::min<std::size_t>(read_lately_ + count, UINT32_MAX));
  if (peer_starved_ && unread() == 0) {
    peer_starved_ = false;
    set_depth(2U * depth_);
  }
  if (charged_ > depth_) refund();
  if (pulling_ && unread() == 0) carrier_->mark_dirty();
  if (!peer_finished_) credits_.on_room_changed();
  if (should_grant()) send_later();
}

bool Stream::may_write() {
  if (carrier_ == nullptr && connected_ && error_ == 0 && !shut_down_) fail(ECONNRESET);
  if (carrier_ == nullptr || shut_down_ || advertising_) return false;
  if (must_open_ && !carrier_->send_open(*this)) {
    carrier_->wait_for_room(*this, false);
    return false;
  }
  must_open_ = false;
  if (credits_.for_payload() > 0) return true;
  if (!wants_credit_) ++hub_.counters.credit_stalls;
  wants_credit_ = true;
  if (credits_.should_ask()) send_later();
  return false;
}

Buffer Stream::reserve(std::size_t wanted) {
  if (!may_write()) return {};
  return carrier_->reserve_payload(*this, std::min(wanted, std::size_t{credits_.for_payload()} * unit_));
}

bool Stream::would_advertise(std::size_t size) const {
  const std::size_t least = hub_.settings.zero_copy_bytes_min;
  return least != 0 && size >= least && !advert_declined_ && can_advertise();
}

std::shared_ptr<Advert> Stream::advertise(Bytes bytes, std::shared_ptr<const void> owner) {
  return would_advertise(bytes.size()) ? advertise_regardless(bytes, std::move(owner)) : nullptr;
}

std::shared_ptr<Advert> Stream::advertise_regardless(Bytes bytes, std::shared_ptr<const void> owner) {
  return can_advertise() && may_write() ? carrier_->advertise(*this, bytes, std::move(owner)) : nullptr;
}

wire::Header Stream::begin_advert() {
  wire::Header header{.mid = Mid::SrcAvail};
  credits_.stamp(header, Kind::Payload, 1, room());
  advertising_ = true;
  return header;
}

void Stream::on_advert_ended(bool declined) {
  advertising_ = false;
  advert_declined_ = declined;
  notify(kWritable);
  send_later();
}

void Stream::on_pulled(Bytes bytes) {
  inbox_.borrow(hub_.inboxes, bytes);
  notify(kReadable);
}

void Stream::commit(std::size_t count) {
  if (count == 0) return;
  called_ = false;  // Only now: a writer may look whether there is room before it takes its turn.
  wire::Header header{.mid = Mid::Data};
  credits_.stamp(header, Kind::Payload, cost_of(count), room());
  carrier_->commit_frame(id_, header, count);
}

Pieces Stream::reserve_pieces(std::size_t wanted, std::span<iovec> pieces) {
  std::size_t count = 0;
  std::uint32_t cost = 0;
  for (Buffer room = reserve(wanted); !room.empty(); room = carrier_->reserve_spare_payload()) {
    const std::size_t size = std::min(room.size(), wanted);
    pieces[count++] = {room.data(), size};
    wanted -= size;
    cost += cost_of(size);
    if (wanted == 0 || count == pieces.size() || cost >= credits_.for_payload()) break;
  }
  return pieces.first(count);
}

void Stream::commit_pieces(Pieces reserved, std::size_t count) {
  for (std::size_t index = 0; count > 0; ++index) {
    if (index > 0) carrier_->take_spare_payload(true);
    const std::size_t size = std::min(count, reserved[index].iov_len);
    commit(size);
    count -= size;
  }
  if (reserved.size() > 1) carrier_->take_spare_payload(false);
}

std::size_t Stream::write(Pieces pieces, std::size_t skip) {
  const std::size_t total = total_size(pieces) - skip;
  std::size_t written = 0;
  while (written < total) {
    const Buffer buffer = reserve(total - written);
    if (buffer.empty()) break;
    const std::size_t count = gather(pieces, skip + written, buffer);
    commit(count);
    written += count;
  }
  hub_.counters.bytes_copied_in += written;
  return written;
}

void Stream::shutdown() {
  shut_down_ = true;
  if (carrier_ != nullptr) send_later();
}

void Stream::abort() {
  if (carrier_ != nullptr) carrier_->reset(*this, Mid::AbortConn, ECONNABORTED);
}

void Stream::refuse() {
  if (carrier_ != nullptr) carrier_->reset(*this, Mid::Refuse, ECONNABORTED);
}

bool Stream::on_frame(const wire::Frame& frame) {
  const Mid mid = frame.header.mid;
  // What came by the bypass is earlier in the stream.
  const bool follows_bypassed = bypass_ && (mid != Mid::Data || !frame.body.empty());
  if (follows_bypassed && !move_bypassed_to_inbox()) return false;
  if (mid == Mid::Data) return on_data(frame);
  // A shared link can always take these, so that a closed stream is freed at once.
  const bool free = carrier_->shared() && (mid == Mid::DisConn || wire::is_notice(mid));
  if (!free && !credits_.accept(frame.header, mid == Mid::SrcAvail ? Kind::Payload : Kind::Control, 1))
    return false;
  switch (mid) {
    case Mid::SrcAvail:
      if (peer_finished_) return false;
      pulling_ = true;
      break;
    case Mid::SrcAvailCancel:
    case Mid::RdmaRdCompl:
    case Mid::SendSm:
      break;  // The link's business.
    case Mid::DisConn:
      if (peer_finished_ || pulling_ || !frame.body.empty()) return false;
      peer_finished_ = true;
      notify(kReadable | kClosed);
      break;
    case Mid::ChRcvBuf:
      must_ack_resize_ = true;
      break;
    default:
      return false;
  }
  if (wants_credit_) notify(kWritable);
  send_later();
  return true;
}

bool Stream::on_data(const wire::Frame& frame) {
  const std::size_t size = frame.body.size();
  if (!(size > 0 ? accept_payload(frame.header, size) : credits_.accept(frame.header, Kind::Update, 1)))
    return false;
  if (size > 0 && !released_) inbox_.borrow(hub_.inboxes, frame.body);
  after_data(frame.header, size);
  return true;
}

bool Stream::accept_payload(const wire::Header& header, std::size_t size) {
  return !peer_finished_ && !pulling_ && credits_.accept(header, Kind::Payload, cost_of(size));
}

void Stream::after_data(const wire::Header& header, std::size_t size) {
  if (size > 0) {
    if (released_) return abort();  // Nobody will read this, and the writer should know.
    peer_starved_ |= (header.flags & wire::kFlagStarved) != 0;
    notify(kReadable);
  }
  if (wants_credit_ && credits_.for_payload() > 0) {
    wants_credit_ = false;
    notify(kWritable);
  }
  if (size == 0 || wants_credit_ || shut_down_ != finished_ || must_ack_resize_ || should_grant())
    send_later();
}

void Stream::send_later() { carrier_->mark_dirty(*this); }

bool Stream::send_control(Mid mid, Kind kind, Bytes body) {
  const Buffer buffer = carrier_->reserve_control(body.size());
  if (buffer.data() == nullptr) return false;
  body.copy(buffer.data(), body.size());
  wire::Header header{.mid = mid};
  if (!carrier_->shared() || mid != Mid::DisConn) credits_.stamp(header, kind, 1, room());
  carrier_->commit_frame(id_, header, body.size());
  return true;
}

ZeroCopyCarrier::Sent Stream::send_notice(Mid mid, Bytes body) {
  using Sent = ZeroCopyCarrier::Sent;
  if (credits_.can_send_control()) return send_control(mid, Kind::Control, body) ? Sent::Yes : Sent::NoRoom;
  // A peer whose ring is full grants only to one that has no credit at all, so we spend the last.
  const bool asked = credits_.available() == 0 || send_control(Mid::Data, Kind::Update);
  return asked ? Sent::NoCredit : Sent::NoRoom;
}

void Stream::send_abort() {
  if (credits_.can_send_control()) static_cast<void>(send_control(Mid::AbortConn, Kind::Control));
}

bool Stream::send_due() {
  if (must_open_) {
    if (!carrier_->send_open(*this)) return false;
    must_open_ = false;
  }
  if (bypass_ && !send_bypass_notice()) return false;
  if (must_ack_resize_ && credits_.can_send_control()) {
    const wire::U32 unchanged = unit_ + static_cast<std::uint32_t>(sizeof(wire::Header));
    if (!send_control(Mid::ChRcvBufAck, Kind::Control, wire::bytes_of(unchanged))) return false;
    must_ack_resize_ = false;
  }
  if (shut_down_ && !finished_ && !advertising_ && (carrier_->shared() || credits_.can_send_control())) {
    if (!send_control(Mid::DisConn, Kind::Control)) return false;
    finished_ = true;
  }
  if (finished_ && (peer_finished_ || (released_ && carrier_->shared()))) {
    carrier_->remove(*this, 0);
    return true;
  }
  const bool ask = wants_credit_ && !shut_down_ && credits_.should_ask();
  if (!ask && !should_grant()) return true;
  if (!send_control(Mid::Data, Kind::Update)) return false;
  if (ask) credits_.on_asked();
  if (wants_credit_ && credits_.should_ask()) send_later();
  return true;
}

}  // namespace sdp
