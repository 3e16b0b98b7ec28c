// Zero copy, the receiver's half: the peer's adverts, read a batch at a time as their readers catch up.
//
// An advert is never left waiting. If its reader is slow or gone, or memory is short, SendSm hands the rest
// back, so a slow reader holds a writer up for a tenth of a second at most.
#pragma once

#include <vector>

#include "sdp/base/clock.hpp"
#include "sdp/protocol/carrier.hpp"

namespace sdp {

class Hub;

class Pulls {
 public:
  // Buffers read at once. The budget pays for them on top of the ring, whose credits cannot be taken back.
  static constexpr std::uint32_t kBatch = 16;

  Pulls(ZeroCopyCarrier& carrier, Hub& hub) : carrier_(carrier), hub_(hub) {}

  // False on the peer's mistake.
  [[nodiscard]] bool on_advert(const wire::Frame& frame);
  void on_cancel(std::uint32_t stream);
  // One buffer of the batch under way, valid until the hub settles.
  void on_read(Bytes bytes);
  // Starts a batch, and answers what is finished. False if the link had no room.
  [[nodiscard]] bool send_due();
  TimePoint tick();
  void clear();

 private:
  struct Pull {
    std::uint32_t stream;
    wire::SrcAvail rest;  // What has not arrived.
    TimePoint give_up;
    std::uint32_t unreported = 0;
    std::uint32_t arriving = 0;
    bool declined = false;
  };

  void advance(Pull& pull);
  ZeroCopyCarrier::Sent answer(Pull& pull);

  ZeroCopyCarrier& carrier_;
  Hub& hub_;
  std::vector<Pull> pulls_;  // In the order of their turns.
  std::uint32_t paid_ = 0;   // Credits' worth of the batch under way; 0 if there is none.
};

}  // namespace sdp
