#include "proxy/cache/body_filler.hpp"

namespace proxy::cache {
namespace {
constexpr std::size_t kBlockBytesMax = std::size_t{256} * 1024;
// Three of these are alive at once, out of what a reader's connection has reserved.
constexpr std::size_t kUnpaidBlockBytes = 4096;
}  // namespace

BodyFiller::BodyFiller(Actor& filler, Store& store, Bytes key, EntryPtr entry, std::size_t object_bytes_max)
    : store_(store),
      budget_(filler.loop().budget()),
      key_(key),
      entry_(std::move(entry)),
      body_(*entry_->body),
      readers_(filler, body_.reader_moved),
      object_bytes_max_(object_bytes_max) {}

BodyFiller::~BodyFiller() {
  if (body_.state() != Body::State::Filling) return;
  store_.remove(key_, body_);
  body_.finish(Body::State::Failed);
}

void BodyFiller::take_from(BodySource& source) {
  if (source.done() || (body_.room().empty() && !add_block())) return;
  const Buffer room = body_.room();
  const std::size_t count = source.read(room.first(std::min(room.size(), kTurnBytes)));
  body_.commit(count);
  if (count > 0) body_.progress.notify();
}

bool BodyFiller::add_block() {
  if (!outgrown_) {
    const std::size_t capacity = std::min<std::size_t>(body_.size(), kBlockBytesMax);
    const bool too_large = body_.size() > object_bytes_max_;
    if (Charge charge = too_large ? Charge{} : store_.make_room(key_, capacity)) {
      body_.add_block(capacity, std::move(charge));
      return true;
    }
    outgrown_ = true;
    store_.mark_unshared(key_);
    store_.remove(key_, body_);
    body_.stop_keeping();
  }
  if (!readers_.holds([this] { return !body_.reader_lags(); })) return false;
  if (budget_.grow(kBlockBytesMax)) {
    body_.add_block(kBlockBytesMax, {budget_, kBlockBytesMax});
  } else {
    body_.add_block(kUnpaidBlockBytes, {});
  }
  return true;
}

}  // namespace proxy::cache
