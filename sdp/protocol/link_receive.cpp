// A link's receiving half. Everything here comes from the peer, and is believed only once checked.
#include <cerrno>

#include "sdp/protocol/hub.hpp"
#include "sdp/protocol/link.hpp"

namespace sdp {

using wire::Mid;

void Link::on_protocol_error(const char* what) {
  if (is_closed()) return;
  ++hub_.counters.protocol_errors;
  trace(what);
  close(ECONNRESET);
}

void Link::on_message(Bytes message) {
  while (is_open()) {
    const auto frame = wire::take_frame(message, shared());
    if (!frame) return on_protocol_error("malformed message");
    route(*frame);
    if (message.empty()) return;
  }
}

Stream* Link::find(std::uint32_t id) const {
  if (!shared()) return only_;
  const auto found = streams_.find(id);
  return found == streams_.end() ? nullptr : found->second;
}

bool Link::on_zero_copy(const wire::Frame& frame) {
  if (frame.header.mid == Mid::SrcAvail) return pulls_.on_advert(frame);
  if (frame.header.mid != Mid::SrcAvailCancel) return adverts_.on_answer(frame);
  pulls_.on_cancel(frame.stream);
  return true;
}

void Link::route(const wire::Frame& frame) {
  const Mid mid = frame.header.mid;
  if (shared()) {
    if (frame.stream == 0) return on_allow(frame);
    if (mid == Mid::Open) return on_open(frame);
  } else if (only_ == nullptr) {
    return close(0);  // The client gave up while the link was being set up.
  } else if (frame.body.size() > terms_.unit) {
    return on_protocol_error("message larger than the agreed buffer");
  }
  if ((mid == Mid::SrcAvail || wire::is_notice(mid)) && !on_zero_copy(frame))
    return on_protocol_error("a bad advert, or an answer to none");
  const bool is_bypass = terms_.bypass && wire::is_bypass(mid);
  // Taken even if its stream has gone, or the next offer would get it.
  auto passed = is_bypass && client_ && mid == Mid::BypassOffer ? take_passed() : nullptr;
  Stream* stream = find(frame.stream);
  if (stream == nullptr) {
    // Late for a stream that we have closed. As in TCP, only payload draws a reset.
    if ((mid == Mid::Data || mid == Mid::BypassData) && !frame.body.empty())
      queue_reset(frame.stream, Mid::AbortConn);
    return;
  }
  if (mid == Mid::AbortConn) return remove(*stream, ECONNRESET);
  if (mid == Mid::Refuse) return remove(*stream, ECONNREFUSED);
  if (is_bypass ? stream->on_bypass_frame(frame, std::move(passed)) : stream->on_frame(frame)) return;
  ++hub_.counters.protocol_errors;
  trace("a stream broke its credits or sent an unexpected message");
  reset(*stream, Mid::AbortConn, ECONNRESET);
}

void Link::on_open(const wire::Frame& frame) {
  const auto port = wire::load<wire::U16>(frame.body);
  if (client_ || !port || frame.stream <= last_id_ || frame.stream > allowed_) {
    return on_protocol_error("stream opened outside the allowance");
  }
  last_id_ = frame.stream;
  if (allowed_ - last_id_ <= kAllowance / 2) mark_dirty();
  if (acceptor == nullptr) return queue_reset(frame.stream, Mid::Refuse);
  StreamPtr stream = Stream::create(hub_, *port);
  if (!stream->attach(*this, frame.stream)) {
    acceptor->on_refused(transport_, Refusal::Budget);
    return queue_reset(frame.stream, Mid::Refuse);
  }
  streams_.emplace(frame.stream, stream.get());
  acceptor->accept(std::move(stream));
}

void Link::on_allow(const wire::Frame& frame) {
  if (client_ && frame.header.mid == Mid::DisConn) return retire();
  const auto allowed = wire::load<wire::U32>(frame.body);
  if (!client_ || frame.header.mid != Mid::Allow || !allowed || *allowed < allowed_) {
    return on_protocol_error("bad link message");
  }
  allowed_ = *allowed;
  if (dialer != nullptr) dialer->on_link_usable(*this);
}

}  // namespace sdp
