// Zero copy, the sender's half: bytes that the peer is invited to read in place.
//
// Every SrcAvail gets one last answer, even if its stream has gone, and only then is the peer's access
// withdrawn. A read of withdrawn memory would break the link, and every other stream on it.
#pragma once

#include <memory>
#include <vector>

#include "sdp/protocol/carrier.hpp"

namespace sdp {

class Hub;

class Advert : Pinned {
 public:
  static constexpr std::size_t kBytesMax = std::size_t{4} * 1024 * 1024;

  // Shared with the link, which updates it as answers come.
  struct Progress {
    ZeroCopyCarrier* carrier = nullptr;  // Null once it has ended.
    std::uint32_t taken = 0;
    bool must_cancel = false;
  };
  explicit Advert(std::shared_ptr<Progress> progress) : progress_(std::move(progress)) {}

  // The peer can no longer read the bytes. What it did not take has not been written.
  [[nodiscard]] bool ended() const { return progress_->carrier == nullptr; }
  [[nodiscard]] std::size_t taken() const { return progress_->taken; }
  // Asks the peer to stop. The advert ends when it answers.
  void cancel();
  // Ends it now, at the price of the link.
  void revoke();

 private:
  std::shared_ptr<Progress> progress_;
};

// Those of one link that await their answer.
class Adverts {
 public:
  static constexpr std::size_t kCountMax = 16;

  Adverts(ZeroCopyCarrier& carrier, Hub& hub) : carrier_(carrier), hub_(hub) {}

  // Null if the link, the device or the budget cannot do it now.
  std::shared_ptr<Advert> start(Stream& stream, Bytes bytes, std::shared_ptr<const void> owner);
  // RdmaRdCompl or SendSm. False on the peer's mistake.
  [[nodiscard]] bool on_answer(const wire::Frame& frame);
  // False if the link had no room.
  [[nodiscard]] bool send_due();
  void clear();

 private:
  struct Open {
    std::shared_ptr<Advert::Progress> progress;
    std::shared_ptr<const void> owner;
    Window window;
    std::uint32_t stream;
    std::uint32_t length;
  };
  void end(Open& advert);

  ZeroCopyCarrier& carrier_;
  Hub& hub_;
  std::vector<Open> open_;
};

}  // namespace sdp
