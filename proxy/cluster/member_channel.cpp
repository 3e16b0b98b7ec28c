#include "proxy/cluster/member_channel.hpp"

#include <boost/endian/arithmetic.hpp>
#include <cerrno>
#include <cstring>

#include "proxy/cluster/member_tls.hpp"
#include "proxy/tls/tls_channel.hpp"

namespace proxy::cluster {
namespace {

// With its header, it fills eight of TLS's records.
constexpr std::size_t kDataBytesMax = (std::size_t{128} * 1024) - 8;
// Room for the largest head that http.header_bytes_max allows, with its key.
constexpr std::size_t kNoteBytesMax = std::size_t{3} << 20;
// A record of TLS 1.3 adds this.
constexpr std::size_t kSealBytes = 22;
// Copying fewer costs less than registering them with the adapter.
constexpr std::size_t kLentBytesMin = std::size_t{64} * 1024;

}  // namespace

struct MemberChannel::Header {
  boost::endian::little_uint32_t kind;
  boost::endian::little_uint32_t size;
};

MemberChannel::MemberChannel(Loop& loop, Channel& link, const tls::SessionPtr& session, Duration patience)
    : Channel(loop),
      earlier_actor_(link.actor),
      sealer_(has_clear_frames(*session) ? session : nullptr),
      secured_(sealer_ ? nullptr : std::make_unique<tls::TlsChannel>(loop, link, session)),
      below_(sealer_ ? link : *secured_),
      early_(sealer_ ? session->input.substr(session->input_used) : ""),
      silent_ticks_max_(patience / kBeatPeriod) {
  below_.actor = &events_below_;
  holds_output_below_ = true;
  if (silent_ticks_max_ > 0) ticks_.run_by(next_multiple(loop.now(), kBeatPeriod));
}

MemberChannel::~MemberChannel() {
  if (sealer_) below_.actor = earlier_actor_;
}

void MemberChannel::send_frame(Kind kind, Bytes payload, bool payload_follows) {
  const bool is_sealed = sealer_ && (kind == Data || kind == Note);
  const std::string sealed = is_sealed           ? seal(*sealer_, payload)
                             : kind == ClearData ? seal(*sealer_, ClearFrame::checksums_of(payload))
                                                 : "";
  const Header header{kind, static_cast<std::uint32_t>(is_sealed ? sealed.size() : payload.size())};
  below_.send({Bytes(reinterpret_cast<const char*>(&header), sizeof header), sealed,
               is_sealed || payload_follows ? Bytes{} : payload});
  silent_ticks_ = 0;
}

void MemberChannel::send_note(Bytes note) { send_frame(Note, note); }

std::size_t MemberChannel::write(Pieces pieces) {
  std::size_t written = 0;
  for (const iovec& piece : pieces) {
    for (Bytes rest = sdp::bytes_of(piece); !rest.empty();) {
      if (error() != 0 || !flush_below()) return written;
      const bool is_clear = sealer_ && sends_stripe;
      const Bytes payload = rest.substr(0, is_clear ? ClearFrame::kRunBytes : kDataBytesMax);
      send_frame(is_clear ? ClearData : Data, payload);
      rest.remove_prefix(payload.size());
      written += payload.size();
      on_data_sent(payload.size());
    }
  }
  return written;
}

void MemberChannel::on_data_sent(std::size_t count) {
  bytes_out += count;
  if (tally != nullptr) *tally += count;
}

bool MemberChannel::lends_stripe(std::size_t size) const {
  return sealer_ && sends_stripe && size >= kLentBytesMin && below_.can_lend();
}

void MemberChannel::lend_stripe(Bytes bytes, std::shared_ptr<const void> owner) {
  send_frame(ClearData, bytes, true);
  lent_ = {bytes, std::move(owner)};
  on_data_sent(bytes.size());
}

bool MemberChannel::flush_lent() {
  if (lent_.loan && !lent_.loan->ended()) return false;
  if (lent_.loan) {
    lent_.rest.remove_prefix(std::exchange(lent_.loan, nullptr)->taken());
    lent_.was_declined = true;
  }
  if (!lent_.was_declined && lent_.rest.size() >= kLentBytesMin)
    lent_.loan = below_.lend(lent_.rest, lent_.owner);
  if (!lent_.loan && !lent_.rest.empty()) lent_.rest.remove_prefix(below_.offer({}, lent_.rest));
  if (!lent_.rest.empty()) return false;
  lent_ = {};
  return true;
}

void MemberChannel::on_read(std::size_t count) {
  if (count > 0) {
    silent_ticks_ = 0;
  } else if (below_.at_end() || below_.read_failed()) {
    error_ = below_.error() != 0 ? below_.error() : ECONNRESET;
  }
}

std::size_t MemberChannel::read_below(Buffer into) {
  std::size_t total = early_.copy(into.data(), into.size());
  early_.erase(0, total);
  for (std::size_t count = 1; total < into.size() && count > 0; total += count) {
    count = below_.has_input() ? below_.read(into.subspan(total)) : 0;
    on_read(count);
  }
  return total;
}

bool MemberChannel::fill_to(std::size_t size) {
  if (frame_.size() < size) frame_.resize(size);
  if (filled_ < size) filled_ += read_below({frame_.data() + filled_, size - filled_});
  return filled_ >= size;
}

void MemberChannel::receive() {
  while (error_ == 0 && data_left_ == 0 && ready_.empty() && clear_.is_over() && !note_ &&
         fill_to(sizeof(Header))) {
    Header header{};
    std::memcpy(&header, frame_.data(), sizeof header);
    const bool is_streamed = header.kind == Data && !sealer_;
    const std::size_t size = is_streamed                ? 0
                             : header.kind == ClearData ? ClearFrame::checksum_bytes(header.size) + kSealBytes
                                                        : header.size.value();
    if (header.size > (header.kind == ClearData ? ClearFrame::kBytesMax : kNoteBytesMax)) error_ = EBADMSG;
    if (error_ != 0 || !fill_to(sizeof header + size)) return;
    take_frame(header, Bytes(frame_).substr(sizeof header, size));
    filled_ = 0;
  }
}

void MemberChannel::take_frame(const Header& header, Bytes payload) {
  if (header.kind == Beat || header.kind > ClearData) return;
  std::optional<std::string> content = sealer_ ? unseal(*sealer_, payload) : std::string(payload);
  if (!content || (header.kind == ClearData && !sealer_)) {
    error_ = EBADMSG;
  } else if (header.kind == Note) {
    note_ = std::move(content);
  } else if (header.kind == Data && sealer_) {
    ready_ = std::move(*content);
  } else if (header.kind == ClearData) {
    clear_.begin(header.size, std::move(*content));
  } else {
    data_left_ = header.size;
  }
}

void MemberChannel::after_clear_frame_read() {
  if (clear_.is_damaged()) error_ = EBADMSG;
  if (set_aside_tally != nullptr) *set_aside_tally += clear_.take_set_aside();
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
  return error_ != 0 || !ready_.empty() || clear_.has_ready() ||
         ((data_left_ > 0 || !clear_.is_over()) && below_.has_input());
}

Bytes MemberChannel::peek(std::size_t most) {
  if (!has_input() || error_ != 0) return {};
  if (sealer_) {
    const Bytes shown = ready_.empty() ? clear_.peek() : Bytes(ready_);
    after_clear_frame_read();
    return shown.substr(0, most);
  }
  const Bytes shown = below_.peek(std::min(most, data_left_));
  on_read(shown.size());
  return shown;
}

void MemberChannel::consume(std::size_t count) {
  if (!ready_.empty()) {
    ready_.erase(0, count);
  } else if (sealer_) {
    clear_.consume(count);
  } else {
    below_.consume(count);
    data_left_ -= count;
  }
  on_data_taken(count);
}

void MemberChannel::on_data_taken(std::size_t count) {
  bytes_in += count;
  if (tally != nullptr) *tally += count;
}

std::size_t MemberChannel::read_some(Buffer into, const std::shared_ptr<const void>& keeper) {
  if (!sealer_) {
    const std::size_t count = read_below(into.first(std::min(into.size(), data_left_)));
    data_left_ -= count;
    return count;
  }
  const std::size_t count =
      ready_.empty() ? clear_.read(into, keeper) : ready_.copy(into.data(), into.size());
  ready_.erase(0, count);
  after_clear_frame_read();
  return count;
}

std::size_t MemberChannel::read_kept(Buffer into, const std::shared_ptr<const void>& keeper) {
  std::size_t total = 0;
  for (std::size_t count = 1; count > 0 && total < into.size() && has_input() && error_ == 0; total += count)
    count = read_some(into.subspan(total), keeper);
  on_data_taken(total);
  return total;
}

void MemberChannel::set_busy(bool busy) {
  busy_ = busy;
  if (busy) ticks_.run_by(next_multiple(loop_.now(), kBeatPeriod));
}

void MemberChannel::on_tick() {
  if (busy_ && flush_below()) send_frame(Beat, {});
  const bool asks = silent_ticks_max_ > 0;
  if (asks) {
    // Input that is waiting for its reader is no silence.
    if (has_input() || note_) {
      silent_ticks_ = 0;
    } else if (++silent_ticks_ > silent_ticks_max_) {
      error_ = ETIMEDOUT;
    }
    if (has_input() || note_) wake_actor();
  }
  if (error_ == 0 && (busy_ || asks)) ticks_.run_by(next_multiple(loop_.now(), kBeatPeriod));
}

}  // namespace proxy::cluster
