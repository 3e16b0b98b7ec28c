#include "sdp/base/invariant.hpp"
#include "sdp/protocol/wire.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  namespace wire = sdp::wire;
  for (const wire::Mid mid : {wire::Mid::Hello, wire::Mid::HelloAck}) {
    const auto greeting = wire::decode_greeting(mid, {reinterpret_cast<const char*>(data), size});
    if (greeting)
      SDP_INVARIANT(wire::decode_greeting(mid, wire::encode_greeting(mid, *greeting).bytes()) == greeting);
  }
  return 0;
}
