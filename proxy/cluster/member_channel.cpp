#include "proxy/cluster/member_channel.hpp"

#include <xxhash.h>

#include <boost/endian/arithmetic.hpp>
#include <cerrno>
#include <cstring>

namespace proxy::cluster {
namespace {

constexpr std::size_t kDataBytesMax = std::size_t{64} * 1024;
// Room for the largest head that http.header_bytes_max allows, with its key.
constexpr std::size_t kNoteBytesMax = std::size_t{3} << 20;

std::uint64_t frame_checksum(std::uint64_t& seed, std::uint32_t kind, Bytes payload) {
  return XXH3_64bits_withSeed(payload.data(), payload.size(), seed++) + kind;
}

}  // namespace

struct MemberChannel::Header {
  boost::endian::little_uint32_t kind;
  boost::endian::little_uint32_t size;
  boost::endian::little_uint64_t checksum;
};

MemberChannel::MemberChannel(Loop& loop, Channel& below, std::uint64_t seed)
    : Channel(loop),
      below_(below),
      earlier_actor_(std::exchange(below.actor, &events_below_)),
      sending_seed_(~seed),
      receiving_seed_(seed) {
  holds_output_below_ = true;
}

MemberChannel::MemberChannel(Loop& loop, std::unique_ptr<Channel> below, std::uint64_t seed,
                             Duration patience)
    : MemberChannel(loop, *below, ~seed) {
  owned_ = std::move(below);
  earlier_actor_ = nullptr;
  silent_ticks_max_ = patience / kBeatPeriod;
  ticks_.run_by(next_multiple(loop.now(), kBeatPeriod));
}

MemberChannel::~MemberChannel() { below_.actor = earlier_actor_; }

void MemberChannel::send_frame(Kind kind, Bytes payload) {
  const Header header{kind, static_cast<std::uint32_t>(payload.size()),
                      frame_checksum(sending_seed_, kind, payload)};
  below_.send({Bytes(reinterpret_cast<const char*>(&header), sizeof header), payload});
  silent_ticks_ = 0;
}

void MemberChannel::send_note(Bytes note) { send_frame(Note, note); }

std::size_t MemberChannel::write(Pieces pieces) {
  std::size_t written = 0;
  for (const iovec& piece : pieces) {
    for (Bytes rest = sdp::bytes_of(piece); !rest.empty();) {
      if (error() != 0 || !below_.flush()) return written;
      const Bytes payload = rest.substr(0, kDataBytesMax);
      send_frame(Data, payload);
      rest.remove_prefix(payload.size());
      written += payload.size();
      bytes_out += payload.size();
      if (tally != nullptr) *tally += payload.size();
    }
  }
  return written;
}

bool MemberChannel::fill_to(std::size_t size) {
  if (frame_.size() < size) frame_.resize(size);
  while (filled_ < size) {
    const std::size_t count = below_.has_input() ? below_.read({frame_.data() + filled_, size - filled_}) : 0;
    if (count == 0) {
      if (below_.at_end() || below_.read_failed()) error_ = below_.error() != 0 ? below_.error() : ECONNRESET;
      return false;
    }
    filled_ += count;
    silent_ticks_ = 0;
  }
  return true;
}

void MemberChannel::receive() {
  while (error_ == 0 && unread_.empty() && !note_ && fill_to(sizeof(Header))) {
    Header header{};
    std::memcpy(&header, frame_.data(), sizeof header);
    // Until its first note, a caller has proved nothing.
    const bool may_be_long = header.kind == Note && (owned_ || has_had_note_);
    if (header.size > (may_be_long ? kNoteBytesMax : kDataBytesMax)) {
      error_ = EBADMSG;
    } else if (fill_to(sizeof header + header.size)) {
      filled_ = 0;
      const Bytes payload = Bytes(frame_).substr(sizeof header, header.size);
      if (header.checksum != frame_checksum(receiving_seed_, header.kind, payload)) {
        error_ = EBADMSG;
      } else if (header.kind == Data) {
        unread_ = payload;
      } else if (header.kind == Note) {
        note_ = payload;
        has_had_note_ = true;
      }
    } else {
      return;
    }
  }
}

bool MemberChannel::has_note() {
  receive();
  return note_.has_value();
}

std::optional<std::string> MemberChannel::take_note() {
  receive();
  return std::exchange(note_, std::nullopt);
}

bool MemberChannel::has_input() {
  receive();
  return !unread_.empty() || error_ != 0;
}

Bytes MemberChannel::peek(std::size_t most) {
  receive();
  return unread_.substr(0, most);
}

void MemberChannel::consume(std::size_t count) {
  unread_.remove_prefix(count);
  bytes_in += count;
  if (tally != nullptr) *tally += count;
}

std::size_t MemberChannel::read(Buffer into) {
  const std::size_t count = peek(into.size()).copy(into.data(), into.size());
  consume(count);
  return count;
}

void MemberChannel::set_busy(bool busy) {
  busy_ = busy;
  if (busy) ticks_.run_by(next_multiple(loop_.now(), kBeatPeriod));
}

void MemberChannel::on_tick() {
  if (busy_ && below_.flush()) send_frame(Beat, {});
  if (owned_) {
    // Input that is waiting for its reader is no silence.
    if (has_input() || note_) {
      silent_ticks_ = 0;
    } else if (++silent_ticks_ > silent_ticks_max_) {
      error_ = ETIMEDOUT;
    }
    if (has_input() || note_) wake_actor();
  }
  if (error_ == 0 && (busy_ || owned_)) ticks_.run_by(next_multiple(loop_.now(), kBeatPeriod));
}

}  // namespace proxy::cluster
