#include "proxy/relay/body_writer.hpp"

#include <charconv>

#include "proxy/relay/fast_lane.hpp"

namespace proxy {
namespace {
// A read this large shows bulk, and with less than this to come, splicing would not repay its calls.
constexpr std::size_t kSplicedBytesMin = std::size_t{32} * 1024;
// A body of 1 MiB costs less through the ring. And the peer copies the last of a file twice.
constexpr std::size_t kBypassedBytesMin = std::size_t{4} * 1024 * 1024;

bool can_splice_from(const Channel* from) {
  return from != nullptr && !from->shows_buffers() && from->can_splice() && !from->holds_input();
}
}  // namespace

BodyWriter::BodyWriter(Loop& loop, Channel& to, const Options& options)
    : loop_(loop), to_(to), options_(options) {}

BodyWriter::~BodyWriter() {
  lane_.reset();
  if (in_pipe_ != 0) pipe_.reset();
  rest();
}

void BodyWriter::widen() {
  if (!wide_) wide_ = loop_.budget().grow(Pipe::kBytes);
}

void BodyWriter::rest() {
  if (std::exchange(corked_, false)) to_.cork(false);
  lane_.reset();
  if (pipe_) loop_.pipes().give(std::move(*pipe_));
  pipe_.reset();
  if (std::exchange(wide_, false)) loop_.budget().release(Pipe::kBytes);
}

void BodyWriter::take_from(BodySource& source) {
  if (options_.chunked) return copy(source);
  if (const Bytes kept = source.kept(); !kept.empty()) return send_kept(source, kept);
  if (const FileSpan span = to_.shows_buffers() ? FileSpan{} : source.in_file(); span.count > 0) {
    // A file leaves 64 KiB at a time, by sendfile or by TLS, and each lot would end with a runt segment.
    if (!std::exchange(corked_, true)) to_.cork(true);
    if (!lane_) lane_ = FastLane::open(loop_, to_, nullptr);
    if (to_.can_splice() && send_file(source, span)) return;
  }
  if (!options_.head.empty() || source.done()) return copy(source);
  if (to_.shows_buffers()) return send_to_stream(source);
  Channel* from = source.raw_channel();
  if (from != nullptr && from->shows_buffers()) return write_from_receive_buffers(source, *from);
  if (!bulk_ || !can_splice_from(from) || !to_.can_splice() || !splice(source, *from)) copy(source);
}

void BodyWriter::copy(BodySource& source) {
  if (bulk_) widen();
  const Buffer buffer = loop_.decode_scratch().first(wide_ ? Loop::kScratchBytes : Channel::kReadBytes);
  const Bytes data(buffer.data(), source.read(buffer));
  bulk_ |= data.size() > Channel::kReadBytes * 3 / 4;
  const Bytes head = std::exchange(options_.head, {});
  if (!options_.chunked) return to_.send({head, data});

  std::array<char, 20> digits{};
  char* end = std::to_chars(digits.begin(), digits.end(), data.size(), 16).ptr;
  const Bytes size_line(digits.data(), end + Bytes("\r\n").copy(end, 2));
  const auto when = [](bool wanted, Bytes text) { return wanted ? text : Bytes{}; };
  const bool last = last_chunk_sent_ = source.done();
  to_.send({head, when(!data.empty(), size_line), data, when(!data.empty(), "\r\n"), when(last, "0\r\n"),
            last ? source.trailers() : Bytes{}, when(last, "\r\n")});
}

void BodyWriter::finish(Bytes trailers) {
  recalls_file_ = passes_file_;
  if (options_.chunked && !std::exchange(last_chunk_sent_, true)) to_.send({"0\r\n", trailers, "\r\n"});
}

void BodyWriter::send_kept(BodySource& source, Bytes kept) {
  if (loan_ && !loan_->ended()) return;
  if (const std::size_t taken = loan_ ? std::exchange(loan_, nullptr)->taken() : 0; taken > 0) {
    to_.bytes_out += taken;
    return source.advance(taken);
  }
  if (to_.would_lend(kept.size())) {
    to_.send({std::exchange(options_.head, {})});
    if (to_.flush()) loan_ = to_.lend(kept, source.keeper());
    if (loan_) return;
  }
  kept = kept.substr(0, kTurnBytes);
  if (options_.closing && source.limit(SIZE_MAX) == kept.size()) to_.expect_close();
  source.advance(to_.offer(std::exchange(options_.head, {}), kept));
}

bool BodyWriter::send_file(BodySource& source, const FileSpan& span) {
  to_.send({std::exchange(options_.head, {})});
  if (!to_.flush()) return true;
  const auto count = to_.send_file(span);
  source.advance(count.value_or(0));
  return count.has_value();
}

void BodyWriter::send_to_stream(BodySource& source) {
  Channel* from = source.raw_channel();
  if (from == nullptr && pass_file(source)) return;
  bulk_ = can_splice_from(from) && (bulk_ || source.limit(kSplicedBytesMin) == kSplicedBytesMin);
  if (bulk_ && to_.can_splice() && splice(source, *from)) return;
  const std::uint64_t before = to_.bytes_out;
  read_into_send_buffer(source);
  if (bulk_ && to_.bytes_out - before >= kSplicedBytesMin &&
      source.limit(kBypassedBytesMin) == kBypassedBytesMin)
    to_.invite_splice();
}

bool BodyWriter::pass_file(BodySource& source) {
  if (!passes_file_ && source.limit(kBypassedBytesMin) < kBypassedBytesMin) return false;
  const FileSpan span = source.in_file();
  if (!span.may_pass) return false;
  passes_file_ = true;
  const auto count = to_.pass_file(span, source.keeper());
  source.advance(count.value_or(0));
  return count.has_value();
}

void BodyWriter::read_into_send_buffer(BodySource& source) {
  std::array<iovec, 32> pieces;
  const Pieces room = to_.reserve(source.limit(kTurnBytes), pieces);
  to_.commit(room, room.empty() ? 0 : source.read_pieces(room));
}

void BodyWriter::write_from_receive_buffers(BodySource& source, Channel& from) {
  std::array<iovec, 64> pieces;
  const std::size_t available = from.peek_all(pieces);
  std::size_t used = 0;
  for (std::size_t left = source.limit(kTurnBytes); used < available && left > 0; ++used) {
    pieces[used].iov_len = std::min(pieces[used].iov_len, left);
    left -= pieces[used].iov_len;
  }
  const std::size_t count = used == 0 ? 0 : to_.write({pieces.data(), used});
  from.consume(count);
  source.advance(count);
}

bool BodyWriter::splice(BodySource& source, Channel& from) {
  widen();
  if (wide_ && !pipe_) pipe_ = loop_.pipes().take();
  if (!pipe_) return false;
  in_pipe_ = from.splice_into(*pipe_, source.limit(lane_ ? FastLane::kPipeBytes : Pipe::kBytes));
  source.advance(in_pipe_);
  return true;
}

bool BodyWriter::drain_pipe() {
  while (in_pipe_ > 0) {
    const std::size_t count = to_.splice_from(*pipe_, in_pipe_);
    if (count == 0 && !lane_ && to_.can_splice()) lane_ = FastLane::open(loop_, to_, &*pipe_);
    if (count == 0) return false;
    in_pipe_ -= count;
  }
  return true;
}

}  // namespace proxy
