// SDP's flow control for one stream, as two limits on sequence numbers that only ever rise.
//
// Every message spends a credit, a bare update too. Payload must leave two, a control message one,
// and the last is only for an update that grants more. `room` below is what the ring could grant now.
#pragma once

#include <algorithm>
#include <cstdint>

#include "sdp/protocol/wire.hpp"

namespace sdp {

class Credits {
 public:
  static constexpr std::uint32_t kReserved = 2;
  enum class Kind : std::uint8_t { Payload, Control, Update };

  Credits() = default;
  // `origin` is the sequence number before the first; tests start it near the wrap.
  Credits(std::uint16_t ours, std::uint16_t theirs, std::uint32_t origin = 0)
      : sent_(origin), received_(origin), send_limit_(origin + ours), receive_limit_(origin + theirs) {}

  [[nodiscard]] std::uint32_t available() const { return distance(sent_, send_limit_); }
  [[nodiscard]] std::uint32_t granted() const { return distance(received_, receive_limit_); }
  [[nodiscard]] std::uint32_t for_payload() const { return std::max(available(), kReserved) - kReserved; }
  [[nodiscard]] bool can_send_control() const { return available() >= kReserved; }

  // Spends `cost` credits and fills in the header's flow-control fields.
  void stamp(wire::Header& header, Kind kind, std::uint32_t cost, std::uint32_t room) {
    sent_ += cost;
    receive_limit_ = received_ + std::max(granted(), room);
    header.bufs = static_cast<std::uint16_t>(granted());
    header.mseq = sent_;
    header.mseq_ack = received_;
    if (kind == Kind::Payload && for_payload() == 0) header.flags |= wire::kFlagStarved;
    owed_ = false;
    last_was_payload_ = kind == Kind::Payload;
  }

  // False if the message is out of sequence or beyond what we granted.
  [[nodiscard]] bool accept(const wire::Header& header, Kind kind, std::uint32_t cost) {
    const std::uint32_t must_leave = kReserved - static_cast<std::uint32_t>(kind);
    if (header.mseq != received_ + cost || granted() < cost + must_leave) return false;
    if (distance(sent_, header.mseq_ack) != 0) return false;
    received_ = header.mseq;
    send_limit_ = header.mseq_ack + header.bufs;
    owed_ |= kind == Kind::Payload;
    if (header.bufs > kReserved) asked_ = false;
    return true;
  }

  void on_room_changed() { owed_ = true; }

  // A bare update never calls for another, unless it left the peer unable to say DisConn.
  // That is what lets idle peers fall silent. An update for payload waits until `room` is at least `batch`.
  [[nodiscard]] bool should_grant(std::uint32_t room, std::uint32_t batch = 0) const {
    const std::uint32_t has = granted();
    if (available() == 0 || room <= has) return false;
    if (has == 0) return true;
    if (room <= kReserved) return false;
    return has < kReserved || (owed_ && room >= batch && 2 * (has - kReserved) < room - kReserved);
  }

  // A writer whose last payload credit went on an update spends one more, which the peer must answer.
  [[nodiscard]] bool should_ask() const { return available() == kReserved && !last_was_payload_ && !asked_; }
  void on_asked() { asked_ = true; }

 private:
  static std::uint32_t distance(std::uint32_t from, std::uint32_t to) {
    return static_cast<std::uint32_t>(std::max(0, static_cast<std::int32_t>(to - from)));
  }

  std::uint32_t sent_ = 0;
  std::uint32_t received_ = 0;
  std::uint32_t send_limit_ = 0;
  std::uint32_t receive_limit_ = 0;
  bool owed_ = false;  // Payload came or was read since we last told the peer our room.
  bool asked_ = false;
  bool last_was_payload_ = false;
};

}  // namespace sdp
