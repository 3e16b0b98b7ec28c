// Answers for a whole file of Hugging Face's, from a pin that has it as Xet's chunks. See
// pins/hub_listing.hpp.
#pragma once

#include "proxy/exchange/replay.hpp"
#include "proxy/pins/blob_streams.hpp"

namespace proxy::exchange {

struct HubReplay {
  pins::PinPtr pin;
  std::string head;
  std::uint64_t size = 0;
  rfc9111::Slice slice;
  std::uint64_t body_bytes = 0;
  pins::BlobSource::Blocks body;
};

// Null unless a pin has the listing in which the file would be.
pins::PinPtr pin_that_lists(const Context& context, const pins::Asking& asking, const Standings& standings);
// Unset unless the asker may read all that Xet's client would have asked for.
Task<std::optional<HubReplay>> find_hub_replay(const Context& context, const pins::Asking& asking,
                                               const Standings& standings);
Task<Result<>> send_hub_replay(const Context& context, HubReplay replay, ReplyWriter& reply);

}  // namespace proxy::exchange
