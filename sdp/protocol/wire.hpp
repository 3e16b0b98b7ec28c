// The bytes of SDP and of our shared-link extension. docs/internals/protocol.md has the tables.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>

#include "sdp/base/big_endian.hpp"
#include "sdp/base/byte_queue.hpp"

namespace sdp::wire {

using U16 = BigEndian<std::uint16_t>;
using U32 = BigEndian<std::uint32_t>;
using U64 = BigEndian<std::uint64_t>;

enum class Mid : std::uint8_t {
  Hello = 0x00,
  HelloAck = 0x01,
  DisConn = 0x02,
  AbortConn = 0x03,
  SendSm = 0x04,
  RdmaRdCompl = 0x06,
  SrcAvailCancel = 0x08,
  ChRcvBuf = 0x0B,
  ChRcvBufAck = 0x0C,
  Open = 0x40,  // Shared links only, like the next two.
  Allow = 0x41,
  Refuse = 0x42,
  BypassOffer = 0x43,  // These five only on a link whose greetings agreed to them. See bypass.hpp.
  BypassTaken = 0x44,
  BypassData = 0x45,
  BypassWithdraw = 0x46,
  BypassDropped = 0x47,
  SrcAvail = 0xFE,
  Data = 0xFF,
};

// What may follow a SrcAvail. On a shared link these spend no credit, and outlive their stream.
constexpr bool is_notice(Mid mid) {
  return mid == Mid::SendSm || mid == Mid::RdmaRdCompl || mid == Mid::SrcAvailCancel;
}

constexpr bool is_bypass(Mid mid) { return mid >= Mid::BypassOffer && mid <= Mid::BypassDropped; }

// This message took the sender's last payload credit: the cue for the receiver's ring to grow.
inline constexpr std::uint8_t kFlagStarved = 0x80;

// The base header (BSDH) of every message.
struct Header {
  Mid mid;
  std::uint8_t flags;
  U16 bufs;
  U32 len;
  U32 mseq;
  U32 mseq_ack;
};
static_assert(sizeof(Header) == 16);

struct SrcAvail {
  U32 length;
  U32 key;
  U64 address;
};
static_assert(sizeof(SrcAvail) == 16);

struct BypassData {
  U32 length;
  U64 offset;  // In a file; or in all that a socket has carried.
};
static_assert(sizeof(BypassData) == 12);

// On a shared link, each message follows the number of its stream.
inline constexpr std::size_t kStreamIdBytes = sizeof(U32);

inline constexpr std::uint32_t kBufferBytesMin = 1024;
inline constexpr std::uint32_t kBufferBytesMax = 1024 * 1024;
inline constexpr std::uint16_t kRingMin = 3;
inline constexpr std::uint16_t kLinkRingMin = 4;

template <class T>
std::optional<T> load(Bytes bytes) {
  if (bytes.size() < sizeof(T)) return std::nullopt;
  T value;
  std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

template <class T>
Bytes bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

struct Frame {
  std::uint32_t stream = 0;
  Header header{};
  Bytes body;
};

// Takes the first frame off `message`. The header is copied before it is checked, because the
// peer may still be writing to these bytes.
std::optional<Frame> take_frame(Bytes& message, bool shared);

// What one end says of itself, in Hello or HelloAck.
struct Greeting {
  std::uint16_t ring = 0;  // The first credits of each stream.
  std::uint32_t buffer_bytes = 0;
  std::uint16_t port = 0;  // Hello only.
  bool ipv6 = false;       // Hello only.
  bool shared = false;
  std::uint16_t link_ring = 0;  // Receives posted for a shared link; 0 with a shared receive queue.
  std::uint16_t links_max = 0;  // HelloAck only: more links than this gain nothing.
  std::uint32_t seed = 0;       // Hello only: consecutive seeds land on different workers.
  std::uint32_t allowance = 0;  // HelloAck only: streams that may be opened at once.

  bool pulls = false;        // Reads what SrcAvail advertises.
  bool empty_sends = false;  // iWARP: says by sends of no bytes what it cannot say by immediate data.
  bool bypass = false;       // Local: a client reads payload from descriptors that the server passes.

  bool operator==(const Greeting&) const = default;
};

// Fits the 56 bytes of private data that a connect request leaves us.
struct GreetingBytes {
  std::array<char, 56> data{};
  std::uint8_t size = 0;

  [[nodiscard]] Bytes bytes() const { return {data.data(), size}; }
};

// `mid` is Hello or HelloAck. Decoding ignores padding.
GreetingBytes encode_greeting(Mid mid, const Greeting& greeting);
std::optional<Greeting> decode_greeting(Mid mid, Bytes bytes);

}  // namespace sdp::wire
