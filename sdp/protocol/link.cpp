// A link's life, and its sending half.
#include "sdp/protocol/link.hpp"

#include <cerrno>

#include "sdp/protocol/hub.hpp"

namespace sdp {
namespace {

using wire::Mid;

// Above this a frame is bulk, and waits its turn; below, it may use the room that bulk must leave.
constexpr std::size_t kSmallFrameBytes = 2048;
constexpr int kCalledAtOnce = 32;
constexpr std::size_t kFrameBytesMax = std::size_t{128} * 1024;
// A peer that provokes resets and never reads them is not worth more memory than this.
constexpr std::size_t kResetsMax = 1 << 17;
// How long a closed plain stream waits for the peer's DisConn, like TCP's FIN-WAIT-2.
constexpr auto kLinger = std::chrono::seconds(60);
// Clients close their idle links. The server does so only for one that never will.
constexpr auto kServerLinkIdle = std::chrono::minutes(10);
constexpr std::uint32_t kStreamsOnLinkMax = UINT32_MAX - (4 * Link::kAllowance);

}  // namespace

Link::Link(Hub& hub, Transport transport, bool client)
    : hub_(hub), since_(hub.now), transport_(transport), client_(client) {}

Link::~Link() = default;

wire::Greeting Link::greeting(const wire::Greeting* hello) const {
  const Settings& settings = hub_.settings;
  wire::Greeting ours{.ring = hub_.first_ring(client_),
                      .buffer_bytes = settings.buffer_bytes,
                      .shared = settings.share_links};
  if (hello == nullptr) {
    ours.ipv6 = !peer_.is_v4();
  } else {
    ours.shared = ours.shared && hello->shared;
    ours.links_max = settings.links_max;
    ours.allowance = kAllowance;
  }
  return ours;
}

void Link::agree(const wire::Greeting& ours, const wire::Greeting& theirs) {
  terms_.unit =
      std::min(ours.buffer_bytes, theirs.buffer_bytes) - static_cast<std::uint32_t>(sizeof(wire::Header));
  terms_.own_ring = ours.ring;
  terms_.peer_ring = theirs.ring;
  terms_.links_max = std::max<std::uint16_t>(theirs.links_max, 1);
  terms_.shared = ours.shared && theirs.shared;
  terms_.peer_pulls = theirs.pulls;
  terms_.bypass = terms_.shared && ours.bypass && theirs.bypass;
  if (terms_.shared) terms_.unit -= wire::kStreamIdBytes;
  allowed_ = client_ ? theirs.allowance : ours.allowance;
}

bool Link::admit(std::uint16_t client_port) {
  if (shared()) return true;
  unannounced_ = Stream::create(hub_, client_port);
  if (!unannounced_->attach(*this, 0)) return false;
  only_ = unannounced_.get();
  return true;
}

void Link::on_established() {
  if (state_ != State::Connecting) return;
  state_ = State::Open;
  opened_ = true;
  since_ = hub_.now;
  hub_.wake_by(std::min(expiry(), hub_.now + hub_.settings.keepalive));
  trace("established");
  if (unannounced_) {
    if (acceptor == nullptr) return close(ECONNREFUSED);
    acceptor->accept(std::move(unannounced_));
  }
  if (dialer != nullptr) dialer->on_link_usable(*this);
}

bool Link::can_open() const {
  if (!is_open() || retired_) return false;
  return shared() ? promised_ < allowed_ : only_ == nullptr;
}

void Link::open(Stream& stream) {
  if (!stream.attach(*this, shared() ? promised_ + 1 : 0, shared())) return stream.fail(ENOBUFS);
  stream.notify(Stream::kWritable);
  if (!shared()) {
    only_ = &stream;
    return;
  }
  streams_.emplace(++promised_, &stream);
  mark_dirty(stream);
  if (promised_ >= kStreamsOnLinkMax) retire();
}

bool Link::send_open(Stream& stream) {
  // Numbers must rise on the wire, so streams that were opened earlier are announced first.
  while (last_id_ < stream.id()) {
    if (const Stream* earlier = find(last_id_ + 1)) {
      const wire::U16 port = earlier->client_port();
      if (!send_link_frame(last_id_ + 1, Mid::Open, wire::bytes_of(port))) return false;
    }
    ++last_id_;
  }
  return true;
}

void Link::stop_accepting() {
  acceptor = nullptr;
  retire();
}

void Link::retire() {
  if (!shared() || is_closed()) return;
  if (client_) {
    retired_ = true;
    if (dialer != nullptr) dialer->on_link_closed(*this, 0);
  } else {
    must_retire_ = true;
    mark_dirty();
  }
}

void Link::close(int error) {
  if (is_closed()) return;
  state_ = State::Closed;
  // A peer that said DisConn on every stream and then left has not failed.
  bool cut = false;
  for_each_stream([&cut](const Stream& stream) { cut |= !stream.peer_finished(); });
  if (cut && error != 0 && error != ECONNABORTED) ++hub_.counters.link_failures;
  trace(error == 0 || (opened_ && !cut) ? "closed" : std::strerror(error));
  const auto streams = std::exchange(streams_, {});
  const int stream_error = error != 0 ? error : ECONNRESET;
  // As in TCP, a peer that said DisConn and then left is an error only to one who writes to it.
  const auto end = [stream_error](Stream& stream) {
    const bool clean = stream.peer_finished() && (stream.finished() || stream_error == ECONNRESET);
    stream.detach(clean ? 0 : stream_error);
  };
  for (const auto& entry : streams) end(*entry.second);
  if (only_ != nullptr) end(*std::exchange(only_, nullptr));
  unannounced_.reset();
  adverts_.clear();
  pulls_.clear();
  dirty_hook.unlink();
  disconnect(error == 0);
  hub_.wake_by(hub_.now + std::chrono::milliseconds(10));
  if (dialer != nullptr) std::exchange(dialer, nullptr)->on_link_closed(*this, error);
}

void Link::trace(const char* event) const {
  if (!hub_.settings.debug) return;
  hub_.log(Severity::Debug, std::string(name_of(transport_)) + " link with " + peer_.text() + ": " + event);
}

std::size_t Link::memory_share_bytes() const {
  constexpr std::size_t kNodeBytes = 32;
  const std::size_t table = (streams_.bucket_count() * sizeof(void*)) + (streams_.size() * kNodeBytes);
  return (fabric_memory_bytes() + table) / std::max<std::size_t>(stream_count(), 1);
}

bool Link::is_flushed() const {
  const bool must_finish = only_ != nullptr && only_->must_finish();
  return !sends_pending() && (is_closed() || (dirty_streams_.empty() && resets_.empty() && !must_finish));
}

Buffer Link::reserve_payload(Stream& stream, std::size_t wanted) {
  const std::size_t prefix = prefix_bytes();
  wanted = std::min<std::size_t>(wanted, shared() ? kFrameBytesMax : terms_.unit);
  const bool bulk = wanted > kSmallFrameBytes;
  if (auto& ahead = lines_[bulk ? 1 : 0].streams; !ahead.empty() && !stream.called()) {
    ahead.enqueue(stream);
    return {};
  }
  const std::size_t least = std::min({wanted, kSmallFrameBytes, std::size_t{terms_.unit}});
  const Buffer room = is_open() ? reserve(prefix + least, prefix + wanted, bulk) : Buffer{};
  if (room.data() == nullptr) {
    wait_for_room(stream, bulk);
    return {};
  }
  frame_ = room.data();
  return room.subspan(prefix);
}

Buffer Link::reserve_spare_payload() {
  // Those in line come first.
  const Buffer room = lines_[1].streams.empty() ? reserve_spare() : Buffer{};
  return room.empty() ? room : room.subspan(prefix_bytes());
}

void Link::take_spare_payload(bool used) {
  if (used) {
    frame_ = use_spare().data();
  } else {
    drop_spares();
  }
}

Buffer Link::reserve_control(std::size_t body_bytes) {
  const std::size_t size = prefix_bytes() + body_bytes;
  const Buffer room = is_open() ? reserve(size, size, false) : Buffer{};
  frame_ = room.data();
  return frame_ == nullptr ? room : room.subspan(prefix_bytes());
}

void Link::commit_frame(std::uint32_t stream, wire::Header header, std::size_t body_bytes) {
  header.len = static_cast<std::uint32_t>(sizeof header + body_bytes);
  char* at = frame_;
  if (shared()) at += wire::bytes_of(wire::U32{stream}).copy(at, wire::kStreamIdBytes);
  std::memcpy(at, &header, sizeof header);
  commit(prefix_bytes() + body_bytes);
  mark_dirty();
}

bool Link::send_link_frame(std::uint32_t stream, Mid mid, Bytes body) {
  const Buffer room = reserve_control(body.size());
  if (frame_ == nullptr) return false;
  body.copy(room.data(), body.size());
  commit_frame(stream, {.mid = mid}, body.size());
  return true;
}

Link::Sent Link::send_notice(std::uint32_t stream, Mid mid, Bytes body) {
  if (shared()) return send_link_frame(stream, mid, body) ? Sent::Yes : Sent::NoRoom;
  return only_->send_notice(mid, body);
}

void Link::mark_dirty() {
  if (!is_closed()) hub_.dirty.enqueue(*this);
}

void Link::mark_dirty(Stream& stream) {
  dirty_streams_.enqueue(stream);
  mark_dirty();
}

void Link::on_room() {
  for (Line& line : lines_) line.blocked = false;
  mark_dirty();
}

void Link::wait_for_room(Stream& stream, bool bulk) {
  Line& line = lines_[bulk ? 1 : 0];
  line.blocked = true;
  if (stream.turn_hook.is_linked()) return;
  // One that was called for nothing keeps its place.
  line.streams.insert(stream.called() ? line.streams.begin() : line.streams.end(), stream);
  stream.set_called(false);
}

// A few at a time, because waking thousands for the room of a hundred costs more than the sending.
void Link::call_next_in_line() {
  for (Line& line : lines_) {
    for (int count = 0; count < kCalledAtOnce && !line.blocked && !line.streams.empty(); ++count) {
      Stream& stream = *line.streams.dequeue();
      stream.set_called(true);
      stream.notify(Stream::kWritable);
    }
  }
}

void Link::reset(Stream& stream, Mid mid, int error) {
  if (shared()) {
    const std::uint32_t id = stream.id();
    // If Open cannot be sent, the server never learns of the stream, and ignores the reset.
    if (stream.must_open()) static_cast<void>(send_open(stream));
    remove(stream, error);
    return queue_reset(id, mid);
  }
  stream.send_abort();
  remove(stream, error);
}

void Link::queue_reset(std::uint32_t stream, Mid mid) {
  if (!resets_.empty() && resets_.back().stream == stream) return;
  if (resets_.size() == kResetsMax) return on_protocol_error("too many resets are unread");
  resets_.push_back({stream, mid});
  mark_dirty();
}

void Link::remove(Stream& stream, int error) {
  if (!shared()) {
    only_ = nullptr;
    stream.detach(error);
    return close(0);
  }
  streams_.erase(stream.id());
  if (stream.called() || stream.pulling()) mark_dirty();
  stream.detach(error);
  if (!streams_.empty()) return;
  since_ = hub_.now;
  hub_.wake_by(expiry());
}

void Link::on_released() {
  if (shared()) return;
  since_ = hub_.now;
  hub_.wake_by(expiry());
}

bool Link::send_due() {
  for (; !resets_.empty(); resets_.pop_back()) {
    if (!send_link_frame(resets_.back().stream, resets_.back().mid, {})) return false;
  }
  if (must_retire_) {
    if (!send_link_frame(0, Mid::DisConn, {})) return false;
    must_retire_ = false;
  }
  if (shared() && !client_ && allowed_ - last_id_ <= kAllowance / 2) {
    const wire::U32 allowed = last_id_ + kAllowance;
    if (!send_link_frame(0, Mid::Allow, wire::bytes_of(allowed))) return false;
    allowed_ = allowed;
  }
  // Before the streams' updates, which could take the credit that these wait for.
  if (!pulls_.send_due() || !adverts_.send_due()) return false;
  while (Stream* stream = dirty_streams_.dequeue()) {
    if (stream->send_due()) continue;
    if (!stream->dirty_hook.is_linked()) dirty_streams_.push_front(*stream);
    return false;
  }
  return true;
}

void Link::flush() {
  if (!is_open()) return;
  static_cast<void>(send_due());  // What found no room is tried again from on_room().
  dirty_hook.unlink();
  if (!is_open()) return;
  transmit();
  call_next_in_line();
}

void Link::retune() {
  for_each_stream([](Stream& stream) { stream.retune(); });
}

TimePoint Link::expiry() const {
  if (state_ == State::Connecting) return since_ + hub_.settings.handshake_timeout;
  if (is_closed() || !streams_.empty()) return kNever;
  if (only_ != nullptr) return only_->released() ? since_ + kLinger : kNever;
  return since_ + (client_ ? hub_.settings.link_idle : Duration(kServerLinkIdle));
}

TimePoint Link::tick() {
  if (hub_.now >= expiry()) close(state_ == State::Connecting ? ETIMEDOUT : 0);
  const TimePoint fabric_deadline = on_tick();
  return std::min({expiry(), fabric_deadline, pulls_.tick()});
}

}  // namespace sdp
