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

bool Stream::attach(Link& link, std::uint32_t id) {
  const Link::Terms& terms = link.terms();
  if (!hub_.budget.reserve(ring_bytes(terms.own_ring, terms.unit))) return false;
  turn_hook.unlink();
  link_ = &link;
  id_ = id;
  unit_ = terms.unit;
  charged_ = depth_ = terms.own_ring;
  credits_ = Credits(terms.peer_ring, terms.own_ring, terms.first_sequence);
  connected_ = true;
  set_depth(depth_min());
  return true;
}

void Stream::detach(int error) {
  link_ = nullptr;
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
  if (link_ == nullptr) {
    delete this;
    return;
  }
  released_ = true;
  turn_hook.unlink();
  wants_credit_ = false;
  shutdown();
  link_->on_released();
}

void Stream::notify(unsigned events) {
  if (released_) return;
  events_ |= events;
  hub_.ready.enqueue(*this);
}

Address Stream::peer_address() const {
  return link_->is_client() ? link_->peer_address() : link_->peer_address().with_port(client_port_);
}

Address Stream::own_address() const {
  // A queue pair of its own has a real port, which is the one that the server sees.
  const bool labelled = link_->is_client() && (link_->shared() || link_->transport() == Transport::Local);
  return labelled ? link_->own_address().with_port(client_port_) : link_->own_address();
}

std::size_t Stream::memory_bytes() const {
  return sizeof(Stream) + inbox_.memory_bytes() + (link_ != nullptr ? link_->memory_share_bytes() : 0);
}

std::size_t Stream::peek(std::span<iovec> pieces) const { return inbox_.peek(hub_.inboxes, pieces); }

std::size_t Stream::copy(std::size_t skip, Buffer into) const {
  return inbox_.copy(hub_.inboxes, skip, into);
}

std::size_t Stream::read(Buffer into) {
  const std::size_t count = copy(0, into);
  consume(count);
  return count;
}

void Stream::consume(std::size_t count) {
  if (count == 0) return;
  inbox_.consume(hub_.inboxes, count);
  if (link_ == nullptr) return;
  read_lately_ = static_cast<std::uint32_t>(std::min<std::size_t>(read_lately_ + count, UINT32_MAX));
  if (peer_starved_ && unread() == 0) {
    peer_starved_ = false;
    set_depth(2U * depth_);
  }
  if (charged_ > depth_) refund();
  if (pulling_ && unread() == 0) link_->mark_dirty();
  if (!peer_finished_) credits_.on_room_changed();
  if (credits_.should_grant(room())) send_later();
}

bool Stream::may_write() {
  if (link_ == nullptr && connected_ && error_ == 0 && !shut_down_) fail(ECONNRESET);
  if (link_ == nullptr || shut_down_ || advertising_) return false;
  if (must_open_ && !link_->send_open(*this)) {
    link_->wait_for_room(*this, false);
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
  return link_->reserve_payload(*this, std::min(wanted, std::size_t{credits_.for_payload()} * unit_));
}

bool Stream::would_advertise(std::size_t size) const {
  const std::size_t least = hub_.settings.zero_copy_bytes_min;
  return least != 0 && size >= least && !advert_declined_ && link_ != nullptr && link_->terms().peer_pulls;
}

std::shared_ptr<Advert> Stream::advertise(Bytes bytes, std::shared_ptr<const void> owner) {
  if (!would_advertise(bytes.size()) || !may_write()) return nullptr;
  return link_->adverts_.start(*this, bytes, std::move(owner));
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
  wire::Header header{.mid = Mid::Data};
  credits_.stamp(header, Kind::Payload, static_cast<std::uint32_t>((count + unit_ - 1) / unit_), room());
  link_->commit_frame(id_, header, count);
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
  if (link_ != nullptr) send_later();
}

void Stream::abort() {
  if (link_ != nullptr) link_->reset(*this, Mid::AbortConn, ECONNABORTED);
}

void Stream::refuse() {
  if (link_ != nullptr) link_->reset(*this, Mid::Refuse, ECONNABORTED);
}

bool Stream::on_frame(const wire::Frame& frame) {
  const Mid mid = frame.header.mid;
  if (mid == Mid::Data) return on_data(frame);
  // A shared link can always take these, so that a closed stream is freed at once.
  const bool free = link_->shared() && (mid == Mid::DisConn || wire::is_notice(mid));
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
  const auto cost = static_cast<std::uint32_t>(std::max<std::size_t>(1, (size + unit_ - 1) / unit_));
  if (size > 0 && (peer_finished_ || pulling_)) return false;
  if (!credits_.accept(frame.header, size > 0 ? Kind::Payload : Kind::Update, cost)) return false;
  if (size > 0) {
    if (released_) {
      abort();  // Nobody will read this, and the writer should know.
      return true;
    }
    inbox_.borrow(hub_.inboxes, frame.body);
    peer_starved_ |= (frame.header.flags & wire::kFlagStarved) != 0;
    notify(kReadable);
  }
  if (wants_credit_ && credits_.for_payload() > 0) {
    wants_credit_ = false;
    notify(kWritable);
  }
  if (size == 0 || wants_credit_ || shut_down_ != finished_ || must_ack_resize_ ||
      credits_.should_grant(room()))
    send_later();
  return true;
}

void Stream::send_later() { link_->mark_dirty(*this); }

bool Stream::send_control(Mid mid, Kind kind, Bytes body) {
  const Buffer buffer = link_->reserve_control(body.size());
  if (buffer.data() == nullptr) return false;
  body.copy(buffer.data(), body.size());
  wire::Header header{.mid = mid};
  if (!link_->shared() || mid != Mid::DisConn) credits_.stamp(header, kind, 1, room());
  link_->commit_frame(id_, header, body.size());
  return true;
}

bool Stream::send_due() {
  if (must_open_) {
    if (!link_->send_open(*this)) return false;
    must_open_ = false;
  }
  if (must_ack_resize_ && credits_.can_send_control()) {
    const wire::U32 unchanged = unit_ + static_cast<std::uint32_t>(sizeof(wire::Header));
    if (!send_control(Mid::ChRcvBufAck, Kind::Control, wire::bytes_of(unchanged))) return false;
    must_ack_resize_ = false;
  }
  if (shut_down_ && !finished_ && !advertising_ && (link_->shared() || credits_.can_send_control())) {
    if (!send_control(Mid::DisConn, Kind::Control)) return false;
    finished_ = true;
  }
  if (finished_ && (peer_finished_ || (released_ && link_->shared()))) {
    link_->remove(*this, 0);
    return true;
  }
  const bool ask = wants_credit_ && !shut_down_ && credits_.should_ask();
  if (!ask && !credits_.should_grant(room())) return true;
  if (!send_control(Mid::Data, Kind::Update)) return false;
  if (ask) credits_.on_asked();
  if (wants_credit_ && credits_.should_ask()) send_later();
  return true;
}

}  // namespace sdp
