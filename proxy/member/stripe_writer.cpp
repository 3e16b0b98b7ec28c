#include "proxy/member/stripe_writer.hpp"

namespace proxy::member {

bool StripeWriter::lend(BodySource& source) {
  // To a block's edge, where the reader's buffer ends. A stored body's activity is its position.
  constexpr std::size_t kFrameBytes = cluster::ClearFrame::kBytesMax;
  const std::size_t most = source.limit(kFrameBytes - (source.activity() % kFrameBytes));
  if (!to_.lends_stripe(most) || !to_.flush()) return false;
  if (const Bytes kept = source.kept().substr(0, most); to_.lends_stripe(kept.size())) {
    to_.lend_stripe(kept, source.keeper());
    source.advance(kept.size());
    return true;
  }
  if (!to_.lends_stripe(source.in_file().count)) return false;
  if (!block_) block_ = blocks_.take(kFrameBytes);
  const std::size_t count = block_ ? source.read({block_->data(), most}) : 0;
  if (count > 0) to_.lend_stripe({block_->data(), count}, block_);
  return count > 0;
}

}  // namespace proxy::member
