#include "proxy/cache/body_filler.hpp"

#include "proxy/cache/body_file.hpp"

namespace proxy::cache {
namespace {
constexpr std::uint64_t kKeptPieceBytesMax = 4 * disk::kBlockBytes;
constexpr std::uint64_t kGrowingPieceBytesMax = std::uint64_t{256} * 1024;
constexpr std::uint64_t kSmallPieceBytes = 4096;
constexpr std::uint64_t kUnpaidFilePieceBytes = std::uint64_t{64} * 1024;
constexpr std::size_t kWindowPieces = 3;
// Under the ten seconds after which some clients give up.
constexpr auto kDiskPatience = std::chrono::seconds(5);
constexpr auto kLaggardPatience = std::chrono::seconds(1);
}  // namespace

BodyFiller::BodyFiller(Actor& filler, Store& store, Bytes key, ClaimPtr claim, std::size_t object_bytes_max)
    : loop_(filler.loop()),
      store_(store),
      key_(key),
      claim_(std::move(claim)),
      body_(claim_->body()),
      room_(filler, body_.room),
      object_bytes_max_(object_bytes_max) {}

BodyFiller::~BodyFiller() {
  end_reply();
  const bool may_be_completed = body_.is_resumable() && body_.length();
  if (!may_be_completed && !body_.is_whole()) store_.remove(key_, body_);
}

void BodyFiller::take_from(BodySource& source) {
  if (source.done()) return;
  const Claim::Ahead ahead = claim_->look_ahead();
  if (ahead.free == 0) {
    seal_piece();
    overtaken_ = ahead.overtaken;
    if (!overtaken_) discard_from(source, ahead.held);
    return;
  }
  if (!open_.piece && !add_piece(ahead.free)) return;
  const std::size_t filled = open_.end - open_.first;
  const std::size_t room = open_.piece->capacity() - filled;
  const std::size_t count =
      source.read({open_.piece->data() + filled, std::min({room, ahead.free, kTurnBytes})});
  if (count == 0) return;
  open_.end += count;
  if (!claim_->commit(open_, count) || count == room) seal_piece();
}

// With `most` at 0, the reply should have only framing left.
void BodyFiller::discard_from(BodySource& source, std::uint64_t most) {
  const std::size_t count =
      source.read(loop_.decode_scratch().first(std::clamp<std::uint64_t>(most, 1, Loop::kScratchBytes)));
  overtaken_ = count > most;
  claim_->skip(std::min<std::uint64_t>(count, most));
}

void BodyFiller::finish(Bytes trailers) {
  seal_piece();
  if (body_.length()) return;
  if (claim_->position() < body_.held_bytes()) return body_.spoil();
  body_.set_length(claim_->position(), trailers);
}

void BodyFiller::end_reply() {
  seal_piece();
  overtaken_ = false;
  if (!body_.is_whole() || std::exchange(announced_, true)) return;
  body_.file() != nullptr ? body_.file()->on_filled() : store_.save(key_, body_);
}

void BodyFiller::seal_piece() {
  const auto piece = std::exchange(open_.piece, nullptr);
  if (!piece || open_.place != Segment::Transient || open_.end == open_.first) return;
  window_.push_back(open_.first);
  if (body_.file() != nullptr) body_.file()->write(open_.first, *piece);
}

bool BodyFiller::add_piece(std::uint64_t free) {
  const std::uint64_t position = claim_->position();
  open_ = {position, position, Segment::Transient};
  const bool may_move = !body_.length() && position > 0 && position <= disk::kBlockBytes / 2;
  if (may_move && body_.file() == nullptr && position >= std::min(object_bytes_max_, disk::kInlineBytesMax))
    store_.move_to_file(key_, body_);
  if (body_.file() == nullptr && !body_.is_passing() && add_kept_piece(free)) return true;
  if (!is_window_below(kWindowPieces)) return false;

  if (body_.file() != nullptr && !body_.is_passing()) {
    Charge charge = store_.make_room(key_, body_, Segments::kBytesEach);
    charge ? body_.pay(std::move(charge)) : store_.let_pass(key_, body_);
  }
  const std::size_t capacity = std::min(free, disk::kBlockBytes - (position % disk::kBlockBytes));
  if (loop_.budget().grow(capacity)) {
    open_.piece = std::make_shared<Piece>(capacity, Charge(loop_.budget(), capacity), true);
  } else {
    // Out of what a reader's connection has reserved. Tiny extents would swell the index.
    const std::size_t unpaid = body_.is_passing() ? kSmallPieceBytes : kUnpaidFilePieceBytes;
    open_.piece = std::make_shared<Piece>(std::min(capacity, unpaid), Charge());
  }
  return true;
}

// Pieces grow with the body, so that it is charged for little more than it holds.
bool BodyFiller::add_kept_piece(std::uint64_t free) {
  const std::uint64_t held = body_.held_bytes();
  const std::uint64_t capacity =
      std::min(free, body_.length() ? std::clamp<std::uint64_t>(held, disk::kBlockBytes, kKeptPieceBytesMax)
                                    : std::clamp(held, kSmallPieceBytes, kGrowingPieceBytesMax));
  const bool too_large = held + (body_.length() ? capacity : 0) > object_bytes_max_;
  if (Charge charge = too_large ? Charge{} : store_.make_room(key_, body_, capacity)) {
    open_.place = Segment::Kept;
    open_.piece = std::make_shared<Piece>(capacity, std::move(charge));
    return true;
  }
  if (too_large) store_.mark_unshared(key_);
  store_.let_pass(key_, body_);
  return false;
}

bool BodyFiller::is_window_below(std::size_t pieces) {
  const Duration blocked = blocked_since_ == kNever ? Duration{} : loop_.now() - blocked_since_;
  if (blocked > kDiskPatience && !body_.is_passing() && claim_->starves_a_reader())
    store_.let_pass(key_, body_);
  const bool has_room = room_.holds([&] {
    std::erase_if(
        window_, [&](std::uint64_t first) { return claim_->is_released(first, blocked > kLaggardPatience); });
    return window_.size() < pieces;
  });
  blocked_since_ = has_room ? kNever : std::min(blocked_since_, loop_.now());
  return has_room;
}

}  // namespace proxy::cache
