#include "proxy/relay/pump.hpp"

#include "proxy/io/tcp_channel.hpp"
#include "proxy/relay/fast_lane.hpp"

namespace proxy {
namespace {
constexpr std::size_t kTurnBytes = std::size_t{256} * 1024;
}

ChunkSize::ChunkSize(std::size_t size) {
  char* end = std::to_chars(text_.begin(), text_.end(), size, 16).ptr;
  size_ = end - text_.data() + Bytes("\r\n").copy(end, 2);
}

Pump::Pump(Loop& loop, BodyReader body, Channel& to, bool chunked, Bytes head)
    : loop_(loop), body_(std::move(body)), to_(to), head_(head), chunked_(chunked) {}

Pump::~Pump() {
  lane_.reset();
  if (in_pipe_ != 0) pipe_.reset();
  narrow();
}

void Pump::widen() {
  if (!wide_) wide_ = loop_.budget().grow(Pipe::kBytes);
}

void Pump::narrow() {
  lane_.reset();
  if (pipe_) loop_.pipes().give(std::move(*pipe_));
  pipe_.reset();
  if (std::exchange(wide_, false)) loop_.budget().release(Pipe::kBytes);
}

Pump::State Pump::run() {
  if (!head_.empty()) copy();
  for (std::size_t moved = 0;;) {
    const bool flushed = to_.flush() && drain_pipe();
    if (flushed && (ended_ || (body_.done() && !chunked_)) && to_.error() == 0) return State::Done;
    if (to_.error() != 0) return State::SinkFailed;
    if (!flushed) return State::Waiting;
    if (body_.problem() != nullptr) return State::SourceFailed;
    if (moved >= kTurnBytes) return State::Yielding;
    const std::uint64_t before = body_.channel().bytes_in;
    if (step() == 0 && body_.channel().bytes_in == before && !body_.done() && body_.problem() == nullptr &&
        to_.error() == 0) {
      narrow();  // An idle tunnel holds nothing.
      return State::Waiting;
    }
    moved += body_.channel().bytes_in - before;
  }
}

std::size_t Pump::step() {
  Channel& from = body_.channel();
  if (chunked_ || !body_.is_raw()) return copy();
  if (!from.has_input()) return 0;
  if (sdp::Stream* stream = from.stream()) return write_from_stream(*stream);
  if (sdp::Stream* stream = to_.stream()) return read_into_stream(*stream);
  if (bulk_ && from.tcp() != nullptr && !from.tcp()->holds_input() && to_.tcp() != nullptr) {
    widen();
    if (wide_ && !pipe_) pipe_ = loop_.pipes().take();
    if (pipe_) return splice(*from.tcp());
  }
  return copy();
}

std::size_t Pump::copy() {
  if (bulk_) widen();
  const Buffer buffer = loop_.decode_scratch().first(wide_ ? Loop::kScratchBytes : Channel::kReadBytes);
  const Bytes data(buffer.data(), body_.read(buffer));
  bulk_ |= data.size() > Channel::kReadBytes * 3 / 4;
  const Bytes head = std::exchange(head_, {});
  if (!chunked_) {
    to_.send({head, data});
    return data.size();
  }
  ended_ = body_.done();
  const ChunkSize size(data.size());
  const auto when = [](bool wanted, Bytes text) { return wanted ? text : Bytes{}; };
  to_.send({head, when(!data.empty(), size.text()), data, when(!data.empty(), "\r\n"), when(ended_, "0\r\n"),
            when(ended_, body_.trailers()), when(ended_, "\r\n")});
  return data.size();
}

std::size_t Pump::read_into_stream(sdp::Stream& to) {
  const Buffer room = to.reserve(body_.limit(kTurnBytes));
  const std::size_t count = room.empty() ? 0 : body_.read(room);
  to.commit(count);
  to_.bytes_out += count;
  return count;
}

std::size_t Pump::write_from_stream(sdp::Stream& from) {
  std::array<iovec, 64> pieces;
  const std::size_t available = from.peek(pieces);
  std::size_t used = 0;
  for (std::size_t left = body_.limit(kTurnBytes); used < available && left > 0; ++used) {
    pieces[used].iov_len = std::min(pieces[used].iov_len, left);
    left -= pieces[used].iov_len;
  }
  const std::size_t count = used == 0 ? 0 : to_.write({pieces.data(), used});
  body_.channel().consume(count);
  body_.advance(count);
  return count;
}

std::size_t Pump::splice(TcpChannel& from) {
  in_pipe_ = from.splice_into(*pipe_, body_.limit(lane_ ? FastLane::kPipeBytes : Pipe::kBytes));
  body_.advance(in_pipe_);
  return in_pipe_;
}

bool Pump::drain_pipe() {
  while (in_pipe_ > 0) {
    const std::size_t count = to_.tcp()->splice_from(*pipe_, in_pipe_);
    if (count == 0 && !lane_) lane_ = FastLane::open(loop_, *to_.tcp(), *pipe_);
    if (count == 0) return false;
    in_pipe_ -= count;
  }
  return true;
}

}  // namespace proxy
