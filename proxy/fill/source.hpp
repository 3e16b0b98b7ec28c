// Where a turn's bytes come from.
#pragma once

#include "proxy/context/context.hpp"
#include "proxy/fill/lane.hpp"
#include "proxy/fill/verdict.hpp"

namespace proxy::fill {

class RangeSource : Pinned {
 public:
  virtual ~RangeSource() = default;
  // For the bytes of the claim.
  virtual Task<Reply> ask(const Context& context, const Turn& turn, const store::Claim& claim) = 0;
  // Once it has said that it has them.
  virtual BodySource& body() = 0;
  // After the body has broken off: whether that was no fault of the source's, which can be reached another
  // way.
  virtual bool has_another_way() { return false; }
};
using SourcePtr = std::unique_ptr<RangeSource>;

// With `in_hand`, it has been asked already.
SourcePtr origin_source(upstream::FetchPtr in_hand = nullptr);
SourcePtr member_source(cluster::Peers& peers, const cluster::Roster& roster, std::size_t member);

}  // namespace proxy::fill
