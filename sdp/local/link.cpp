#include "sdp/local/link.hpp"

#include <cerrno>

#include "sdp/base/socket_user.hpp"
#include "sdp/local/doorbell.hpp"
#include "sdp/local/fabric.hpp"
#include "sdp/local/rendezvous.hpp"
#include "sdp/protocol/hub.hpp"

namespace sdp::local {
namespace {

constexpr std::size_t kSharedRingBytes = std::size_t{512} * 1024;
constexpr std::size_t kPlainRingBytes = std::size_t{64} * 1024;
// Few enough that their replies usually fit in the other ring.
constexpr std::size_t kRequestsAtOnce = 128;
// A busy thread never arms, so it stops polling a link that stays silent for this many turns.
constexpr std::uint32_t kEmptyPollsMax = 4096;
// Doorbells are edge-triggered, and read only in bulk, well before they could fill the socket.
constexpr std::uint32_t kDoorbellsUnreadMax = PassedDescriptors::kPacketsAtOnce / 2;

// A local Hello has no connection manager to supply addresses, so they follow it.
struct Addresses {
  std::array<std::uint8_t, 16> source;
  std::array<std::uint8_t, 16> destination;
};
using Packet = std::array<char, sizeof(Addresses) + sizeof(wire::GreetingBytes::data)>;

}  // namespace

LocalLink::LocalLink(Hub& hub, LocalFabric& fabric, UniqueFd socket, const Address& server, bool client)
    : Link(hub, Transport::Local, client), fabric_(fabric), socket_(std::move(socket)) {
  peer_ = own_ = server;
  if (!client) peer_user_ = user_of_unix_peer(socket_.get());
  fabric_.poller.add(socket_.get(), EPOLLIN | EPOLLRDHUP | EPOLLET, *this);
}

LocalLink::~LocalLink() { hub_.budget.release(charged_bytes_); }

std::string LocalLink::describe() const {
  return "shared memory, two rings of " + std::to_string(segment_.ring_bytes() / 1024) + " KiB";
}

void LocalLink::send_hello(std::uint16_t client_port, const Address& source) {
  if (!source.is_wildcard()) own_ = source;
  hello_ = greeting(nullptr);
  hello_.port = client_port;
  hello_.bypass = hub_.settings.takes_bypass;
  std::string packet(wire::encode_greeting(wire::Mid::Hello, hello_).bytes());
  packet += wire::bytes_of(Addresses{own_.ip, peer_.ip});
  send_packet(socket_.get(), packet);  // A failure shows as the socket's end.
}

void LocalLink::refuse(Refusal reason) {
  acceptor->on_refused(Transport::Local, reason);
  close(ECONNREFUSED);
}

void LocalLink::on_hello() {
  Packet packet;
  const ssize_t size = receive_packet(socket_.get(), packet, nullptr);
  if (size < 0 && errno == EAGAIN) return;
  if (size <= 0 || acceptor == nullptr) return close(ECONNREFUSED);
  const Bytes bytes(packet.data(), size);
  const std::size_t hello_size = bytes.size() - std::min(bytes.size(), sizeof(Addresses));
  const auto hello = wire::decode_greeting(wire::Mid::Hello, bytes.substr(0, hello_size));
  const auto claimed = wire::load<Addresses>(bytes.substr(hello_size));
  if (!hello || !claimed) return refuse(Refusal::BadHello);
  // The client may name any address that it could have bound, and no other.
  peer_ = Address{.ip = claimed->source};
  if (own_.is_wildcard()) own_.ip = claimed->destination;
  if (!is_own_address(peer_) || !is_own_address(own_)) return refuse(Refusal::BadHello);
  if (!std::exchange(listener_, nullptr)->covers(own_)) return close(ECONNREFUSED);

  wire::Greeting ack = greeting(&*hello);
  ack.bypass = hello->bypass;
  agree(ack, *hello);
  if (!shared() && !acceptor->has_room(Transport::Local)) return close(ECONNREFUSED);
  const std::size_t ring_bytes = shared() ? kSharedRingBytes : kPlainRingBytes;
  if (!hub_.budget.reserve(Segment::size_for(ring_bytes))) return refuse(Refusal::Budget);
  charged_bytes_ = Segment::size_for(ring_bytes);
  if (!admit(hello->port)) return refuse(Refusal::Budget);
  const UniqueFd memfd = segment_.create(ring_bytes);
  if (!memfd) return refuse(Refusal::Descriptors);
  if (!send_packet(socket_.get(), wire::encode_greeting(wire::Mid::HelloAck, ack).bytes(), memfd.get())) {
    return close(ECONNRESET);
  }
  start();
}

void LocalLink::on_hello_ack() {
  Packet packet;
  UniqueFd memfd;
  const ssize_t size = receive_packet(socket_.get(), packet, &memfd);
  if (size < 0 && errno == EAGAIN) return;
  if (size <= 0) return close(ECONNREFUSED);
  if (!memfd) return close(EMFILE);
  const auto ack = wire::decode_greeting(wire::Mid::HelloAck, Bytes(packet.data(), size));
  if (!ack || !segment_.map(memfd.get())) return on_protocol_error("bad HelloAck");
  agree(hello_, *ack);
  start();
}

void LocalLink::start() {
  const auto inward = is_client() ? Segment::kToClient : Segment::kToServer;
  const auto outward = is_client() ? Segment::kToServer : Segment::kToClient;
  in_ = &segment_.control(inward);
  out_ = &segment_.control(outward);
  reader_ = RingReader(*in_, segment_.ring(inward));
  writer_ = RingWriter(*out_, segment_.ring(outward));
  wake();
  on_established();
}

void LocalLink::on_events(std::uint32_t events) {
  if (!was_opened()) is_client() ? on_hello_ack() : on_hello();
  if (!is_open()) return;
  if ((events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) == 0) return wake();
  // What the peer wrote before it went is still in the ring.
  if (reader_.refresh()) take_messages(SIZE_MAX, SIZE_MAX);
  close(stream_count() == 0 ? 0 : ECONNRESET);
}

void LocalLink::wake() {
  empty_polls_ = 0;
  if (awake_hook.is_linked() || is_closed()) return;
  fabric_.awake.push_back(*this);
  in_->reader_asleep.store(0, std::memory_order_relaxed);
}

bool LocalLink::fall_asleep() {
  if (++doorbells_unread_ >= kDoorbellsUnreadMax) {
    passed_.read(socket_.get(), is_client() && terms().bypass);
    doorbells_unread_ = 0;
  }
  announce_sleep(*in_, *out_, waits_for_room_);
  if ((!congested() && reader_.refresh()) || room_returned()) {
    in_->reader_asleep.store(0, std::memory_order_relaxed);
    return false;
  }
  awake_hook.unlink();
  return true;
}

void LocalLink::ring_doorbell() {
  if (!take_sleeper(*out_)) return;
  ++hub_.counters.wakeups_sent;
  send_doorbell(socket_.get());
}

bool LocalLink::room_returned() {
  return waits_for_room_ && (writer_.refresh() >= segment_.ring_bytes() / 2 || writer_.broken());
}

bool LocalLink::poll() {
  const bool has_room = room_returned();
  const bool has_messages = !congested() && reader_.refresh();
  if (!has_room && !has_messages) {
    if (++empty_polls_ >= kEmptyPollsMax) fall_asleep();
    return false;
  }
  empty_polls_ = 0;
  if (has_room) {
    waits_for_room_ = false;
    on_room();
  }
  // A part of the ring at a time, so that the writer can refill one part while we read the next.
  if (has_messages) take_messages(segment_.ring_bytes() / 4, is_client() ? SIZE_MAX : kRequestsAtOnce);
  if (writer_.broken()) on_protocol_error("the peer damaged the shared ring");
  return true;
}

void LocalLink::take_messages(std::size_t bytes_max, std::size_t count) {
  fabric_.lending.enqueue(*this);
  for (; count > 0 && is_open() && reader_.unreleased() < bytes_max; --count) {
    const Bytes message = reader_.next();
    if (message.empty()) break;
    on_message(message);
  }
  if (reader_.broken()) on_protocol_error("the peer damaged the shared ring");
}

void LocalLink::recycle() {
  // The writer needs no news until it could run short, which spares both ends a cache miss.
  if (!is_open() || reader_.unreleased() < segment_.ring_bytes() / 8) return;
  reader_.release();
  const bool half_free = reader_.backlog() <= segment_.ring_bytes() / 2;
  if (half_free && take_wish_for_room(*in_)) ring_doorbell();
}

Buffer LocalLink::reserve(std::size_t least, std::size_t most, bool bulk) {
  const std::size_t ring_bytes = segment_.ring_bytes();
  const Buffer room = writer_.reserve(least, std::min(most, ring_bytes / 4), bulk ? ring_bytes / 8 : 0);
  if (room.data() == nullptr) {
    waits_for_room_ = true;
    mark_dirty();
    wake();
  }
  return room;
}

void LocalLink::commit(std::size_t count) {
  writer_.commit(count);
  // Lets the reader start on a long write before it ends.
  if (writer_.unpublished() >= segment_.ring_bytes() / 8) transmit();
}

void LocalLink::transmit() {
  if (!writer_.publish()) return;
  ring_doorbell();
  wake();
}

void LocalLink::disconnect(bool orderly) {
  if (orderly && was_opened()) writer_.publish();
  awake_hook.unlink();
  fabric_.poller.remove(socket_.get(), *this);
  socket_.reset();
}

std::size_t LocalLink::fabric_memory_bytes() const {
  return sizeof *this + Segment::kControlBytes + writer_.touched_bytes() + reader_.touched_bytes();
}

}  // namespace sdp::local
