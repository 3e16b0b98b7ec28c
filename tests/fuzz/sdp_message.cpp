// A peer that sends anything at all, on a plain or a shared link.
#include <fuzzer/FuzzedDataProvider.h>

#include "sdp/base/invariant.hpp"
#include "tests/unit/wired_link.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace sdp;  // NOLINT(google-build-using-namespace)
  FuzzedDataProvider input(data, size);
  const bool shared = input.ConsumeBool();
  Settings settings = test::small_settings(shared);
  settings.zero_copy_bytes_min = 1;
  test::Pair pair(settings, settings, 8, 0);
  const StreamPtr own = pair.open();
  while (input.remaining_bytes() > 0) {
    test::WiredLink& victim = input.ConsumeBool() ? pair.server : pair.client;
    victim.receive(input.ConsumeRandomLengthString());
    if (input.ConsumeBool()) SDP_INVARIANT(pair.run_until_silent());
    if (input.ConsumeBool() && !pair.accepted.empty()) pair.accepted.pop_back();
    if (input.ConsumeBool()) test::write(*own, "reply");
    if (input.ConsumeBool()) own->advertise("in place");
    if (input.ConsumeBool() && !pair.accepted.empty()) pair.accepted.back()->offer_bypass(0);
    if (std::array<char, 100> some{}; input.ConsumeBool()) own->read(some);
    for (const StreamPtr& stream : pair.accepted)
      SDP_INVARIANT(stream->ring_used() <= stream->ring_depth() + Pulls::kBatch);
  }
  return 0;
}
