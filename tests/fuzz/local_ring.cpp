// A peer that scribbles on the shared memory between any two of our steps.
#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>

#include "sdp/base/invariant.hpp"
#include "sdp/local/ring.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  FuzzedDataProvider input(data, size);
  sdp::local::RingControl control{};
  std::vector<char> ring(256);
  sdp::local::RingReader reader(control, ring);
  sdp::local::RingWriter writer(control, ring);
  const auto inside = [&ring](const auto& span) {
    return span.empty() ||
           (span.data() >= ring.data() && span.data() + span.size() <= ring.data() + ring.size());
  };
  while (input.remaining_bytes() > 0) {
    const auto number = input.ConsumeIntegral<std::uint8_t>();
    switch (input.ConsumeIntegralInRange(0, 5)) {
      case 0:
        ring[number] = input.ConsumeIntegral<char>();
        break;
      case 1:
        control.written += input.ConsumeBool() ? number : input.ConsumeIntegral<std::uint32_t>();
        break;
      case 2:
        control.released += input.ConsumeBool() ? number : input.ConsumeIntegral<std::uint32_t>();
        break;
      case 3:
        reader.refresh();
        SDP_INVARIANT(inside(reader.next()));
        break;
      case 4:
        reader.release();
        break;
      default:
        const sdp::Buffer room = writer.reserve(1 + (number % 64), 64, 0);
        SDP_INVARIANT(inside(room));
        if (!room.empty()) writer.commit(room.size());
        writer.publish();
    }
  }
  return 0;
}
