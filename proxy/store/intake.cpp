#include "proxy/store/intake.hpp"

#include <bit>

#include "proxy/store/body_file.hpp"

namespace proxy::store {
namespace {
constexpr std::uint64_t kKeptPieceBlocksMax = 4;
constexpr std::uint64_t kGrowingPieceBytesMax = std::uint64_t{256} * 1024;
constexpr std::uint64_t kSmallPieceBytes = 4096;
// Smaller extents would swell the index.
constexpr std::uint64_t kTransientPieceBytesMin = std::uint64_t{32} * 1024;
// All downloads share this much, so the more there are, the smaller their pieces.
constexpr std::size_t kTransientBytesMax = std::size_t{96} << 20;
constexpr std::size_t kWindowPieces = 4;
// Under the ten seconds after which some clients give up.
constexpr auto kDiskPatience = std::chrono::seconds(5);
constexpr auto kLaggardPatience = std::chrono::seconds(1);
}  // namespace

Intake::Intake(Actor& filler, Store& store, Claim& claim, std::size_t object_bytes_max)
    : loop_(filler.loop()),
      store_(store),
      claim_(claim),
      body_(claim_.body()),
      room_(filler, body_.room),
      object_bytes_max_(object_bytes_max) {
  store_.blocks.add_filler();
}

Intake::~Intake() {
  close();
  store_.blocks.remove_filler();
}

void Intake::close() {
  if (std::exchange(is_closed_, true)) return;
  end_reply();
  const bool may_be_completed = body_.is_resumable() && body_.length();
  if (!may_be_completed && !body_.is_whole()) store_.remove(body_);
}

void Intake::take_from(BodySource& source) {
  if (source.done()) return;
  const Claim::Ahead ahead = claim_.look_ahead();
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
      source.read_kept({open_.piece->data() + filled, std::min(room, ahead.free)}, open_.piece);
  if (count == 0) return;
  open_.end += count;
  if (!claim_.commit(open_, count) || count == room) seal_piece();
}

// With `most` at 0, the reply should have only framing left.
void Intake::discard_from(BodySource& source, std::uint64_t most) {
  const std::size_t count =
      source.read(loop_.decode_scratch().first(std::clamp<std::uint64_t>(most, 1, Loop::kScratchBytes)));
  overtaken_ = count > most;
  claim_.skip(std::min<std::uint64_t>(count, most));
}

void Intake::finish(Bytes trailers) {
  seal_piece();
  if (body_.length()) return;
  if (claim_.position() < body_.held_bytes()) return body_.spoil();
  body_.set_length(claim_.position(), trailers);
}

void Intake::end_reply() {
  seal_piece();
  overtaken_ = false;
  if (!body_.is_whole() || std::exchange(announced_, true)) return;
  body_.file() != nullptr ? body_.file()->on_filled() : store_.save(body_);
}

void Intake::seal_piece() {
  const auto piece = std::exchange(open_.piece, nullptr);
  if (!piece || open_.place != Segment::Transient || open_.end == open_.first) return;
  window_.push_back(open_.first);
  if (body_.file() != nullptr) body_.file()->write(open_.first, *piece);
}

bool Intake::add_piece(std::uint64_t free) {
  const std::uint64_t position = claim_.position();
  open_ = {position, position, Segment::Transient};
  open_.is_copy = claim_.source() != Source::Origin;
  const bool may_move = !body_.length() && position > 0 && position <= disk::kBlockBytes / 2;
  if (may_move && body_.file() == nullptr && position >= std::min(object_bytes_max_, disk::kInlineBytesMax))
    store_.move_to_file(body_);
  return (body_.file() == nullptr && !body_.is_passing() && add_kept_piece(free)) ||
         add_transient_piece(free);
}

bool Intake::add_transient_piece(std::uint64_t free) {
  sdp::Budget& budget = store_.blocks.budget;
  const std::size_t share = std::min(budget.limit() / 2, kTransientBytesMax) / store_.blocks.fillers();
  const std::uint64_t step =
      std::clamp<std::uint64_t>(std::bit_floor(share), kTransientPieceBytesMin, disk::kBlockBytes);
  if (!is_window_below(std::clamp<std::size_t>(share / step, 1, kWindowPieces))) return false;
  const std::size_t capacity = std::min(free, step - (open_.first % step));
  if (capacity > disk::kBlockBytes / 2) {
    open_.piece = store_.blocks.take(capacity);
  } else if (budget.grow(capacity)) {
    open_.piece = std::make_shared<Piece>(capacity, Charge(budget, capacity));
  }
  if (!open_.piece) {
    // One at a time, out of what a reader's connection has reserved.
    if (!is_window_below(1)) return false;
    open_.piece = std::make_shared<Piece>(std::min(capacity, Channel::kReservedBytes), Charge());
  }
  if (body_.file() != nullptr && !body_.is_passing()) {
    Charge charge = store_.make_room(body_, Segments::kBytesEach);
    charge ? body_.pay(std::move(charge)) : store_.let_pass(body_);
  }
  return true;
}

// Pieces grow with the body, so that it is charged for little more than it holds.
bool Intake::add_kept_piece(std::uint64_t free) {
  const std::uint64_t held = body_.held_bytes();
  // To a block's edge, where a member's frames end too.
  const std::uint64_t blocks = std::clamp<std::uint64_t>(held / disk::kBlockBytes, 1, kKeptPieceBlocksMax);
  const std::uint64_t capacity =
      std::min(free, body_.length() ? (blocks * disk::kBlockBytes) - (open_.first % disk::kBlockBytes)
                                    : std::clamp(held, kSmallPieceBytes, kGrowingPieceBytesMax));
  const bool too_large = held + (body_.length() ? capacity : 0) > object_bytes_max_;
  if (Charge charge = too_large ? Charge{} : store_.make_room(body_, capacity)) {
    open_.place = Segment::Kept;
    open_.piece = std::make_shared<Piece>(capacity, std::move(charge));
    return true;
  }
  if (too_large) store_.mark_unshared(body_.key().name);
  store_.let_pass(body_);
  return false;
}

bool Intake::is_window_below(std::size_t pieces) {
  const Duration blocked = blocked_since_ == kNever ? Duration{} : loop_.now() - blocked_since_;
  if (blocked > kDiskPatience && !body_.is_passing() && claim_.starves_a_reader()) store_.let_pass(body_);
  const bool has_room = room_.holds([&] {
    std::erase_if(window_,
                  [&](std::uint64_t first) { return claim_.is_released(first, blocked > kLaggardPatience); });
    return window_.size() < pieces;
  });
  blocked_since_ = has_room ? kNever : std::min(blocked_since_, loop_.now());
  return has_room;
}

}  // namespace proxy::store
