#include "sdp/protocol/wire.hpp"

namespace sdp::wire {
namespace {

constexpr std::uint8_t kVersion = 0x22;
constexpr std::uint16_t kExtensionMagic = 0x534C;  // "SL"
constexpr std::uint8_t kExtensionVersion = 1;
constexpr std::uint8_t kFeaturePulls = 0x01;
constexpr std::uint8_t kFeatureEmptySends = 0x02;
constexpr std::uint8_t kFeatureBypass = 0x04;

struct Common {
  Header header;
  std::uint8_t version;
  std::uint8_t capabilities;
  std::uint8_t reserved;
  std::uint8_t adverts_max;
  U32 buffer_bytes;  // Hello: wanted of the peer. HelloAck: actual.
};

struct HelloTail {
  U32 own_buffer_bytes;
  U16 port;
  U16 reserved;
};

struct Extension {
  U16 magic;
  std::uint8_t version;  // The highest that the sender speaks; 0 asks for plain SDP.
  std::uint8_t features;
  U16 link_ring;
  U16 links_max;
  U32 seed;
  U32 allowance;
};
static_assert(sizeof(Common) == 24 && sizeof(HelloTail) == 8 && sizeof(Extension) == 16);

constexpr std::size_t base_size(Mid mid) {
  return sizeof(Common) + (mid == Mid::Hello ? sizeof(HelloTail) : 0);
}

}  // namespace

std::optional<Frame> take_frame(Bytes& message, bool shared) {
  const std::size_t prefix = shared ? kStreamIdBytes : 0;
  if (message.size() < prefix + sizeof(Header)) return std::nullopt;
  Frame frame;
  if (shared) frame.stream = load<U32>(message.substr(0, sizeof(U32))).value_or(0);
  message.remove_prefix(prefix);
  std::memcpy(&frame.header, message.data(), sizeof(Header));
  const std::size_t length = frame.header.len;
  if (length < sizeof(Header) || length > message.size()) return std::nullopt;
  if (!shared && length != message.size()) return std::nullopt;
  frame.body = message.substr(sizeof(Header), length - sizeof(Header));
  message.remove_prefix(length);
  return frame;
}

GreetingBytes encode_greeting(Mid mid, const Greeting& greeting) {
  GreetingBytes out;
  const auto append = [&out](const auto& part) {
    out.size += bytes_of(part).copy(&out.data[out.size], sizeof part);
  };
  const bool hello = mid == Mid::Hello;
  const std::uint8_t ip_version = greeting.ipv6 ? 0x60 : 0x40;
  append(Common{{mid, 0, greeting.ring, static_cast<std::uint32_t>(base_size(mid)), 0, 0},
                kVersion,
                hello ? ip_version : std::uint8_t{0},
                0,
                1,
                greeting.buffer_bytes});
  if (hello) append(HelloTail{greeting.buffer_bytes, greeting.port, 0});
  const auto features = static_cast<std::uint8_t>((greeting.pulls ? kFeaturePulls : 0) |
                                                  (greeting.empty_sends ? kFeatureEmptySends : 0) |
                                                  (greeting.bypass ? kFeatureBypass : 0));
  append(Extension{kExtensionMagic, greeting.shared ? kExtensionVersion : std::uint8_t{0}, features,
                   greeting.link_ring, greeting.links_max, greeting.seed, greeting.allowance});
  return out;
}

std::optional<Greeting> decode_greeting(Mid mid, Bytes bytes) {
  const auto common = load<Common>(bytes);
  if (!common || common->header.mid != mid) return std::nullopt;
  if (common->version >> 4 != kVersion >> 4 || common->adverts_max == 0) return std::nullopt;
  Greeting greeting{.ring = common->header.bufs, .buffer_bytes = common->buffer_bytes};
  if (mid == Mid::Hello) {
    const auto tail = load<HelloTail>(bytes.substr(sizeof(Common)));
    if (!tail) return std::nullopt;
    greeting.buffer_bytes = tail->own_buffer_bytes;
    greeting.port = tail->port;
    greeting.ipv6 = common->capabilities >> 4 == 6;
  }
  const auto extension = load<Extension>(bytes.substr(base_size(mid)));
  if (extension && extension->magic == kExtensionMagic) {
    greeting.shared = extension->version >= kExtensionVersion;
    greeting.pulls = (extension->features & kFeaturePulls) != 0;
    greeting.empty_sends = (extension->features & kFeatureEmptySends) != 0;
    greeting.bypass = (extension->features & kFeatureBypass) != 0;
    greeting.link_ring = extension->link_ring;
    greeting.links_max = extension->links_max;
    greeting.seed = extension->seed;
    greeting.allowance = extension->allowance;
  }
  if (greeting.ring < kRingMin) return std::nullopt;
  if (greeting.buffer_bytes < kBufferBytesMin || greeting.buffer_bytes > kBufferBytesMax) return std::nullopt;
  if (greeting.link_ring != 0 && greeting.link_ring < kLinkRingMin) return std::nullopt;
  return greeting;
}

}  // namespace sdp::wire
