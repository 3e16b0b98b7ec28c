// Zero copy, the sender's half: bytes that the peer is invited to read in place.
//
// Every SrcAvail gets one last answer, even if its stream has gone, and only then is the peer's access
// withdrawn. A read of withdrawn memory would break the link, and every other stream on it.
#pragma once

#include <memory>
#include <vector>

#include "sdp/base/pinned.hpp"
#include "sdp/protocol/wire.hpp"

namespace sdp {

class Link;
class Stream;

// One peer's right to read some bytes. Destroying the handle withdraws it.
struct Window {
  std::shared_ptr<void> handle;
  std::uint32_t key = 0;
};

class Advert : Pinned {
 public:
  static constexpr std::size_t kBytesMax = std::size_t{4} * 1024 * 1024;

  // The peer can no longer read the bytes. What it did not take has not been written.
  [[nodiscard]] bool ended() const { return link_ == nullptr; }
  [[nodiscard]] std::size_t taken() const { return taken_; }
  // Asks the peer to stop. The advert ends when it answers.
  void cancel();
  // Ends it now, at the price of the link.
  void revoke();

 private:
  friend class Adverts;

  Link* link_ = nullptr;
  std::shared_ptr<const void> owner_;
  Window window_;
  std::uint32_t stream_ = 0;
  std::uint32_t length_ = 0;
  std::uint32_t taken_ = 0;
  bool must_cancel_ = false;
};

// Those of one link that await their answer.
class Adverts {
 public:
  static constexpr std::size_t kCountMax = 16;

  explicit Adverts(Link& link) : link_(link) {}

  // Null if the link, the device or the budget cannot do it now.
  std::shared_ptr<Advert> start(Stream& stream, Bytes bytes, std::shared_ptr<const void> owner);
  // RdmaRdCompl or SendSm. False on the peer's mistake.
  [[nodiscard]] bool on_answer(const wire::Frame& frame);
  // False if the link had no room.
  [[nodiscard]] bool send_due();
  void clear();

 private:
  void end(Advert& advert);

  Link& link_;
  std::vector<std::shared_ptr<Advert>> open_;
};

}  // namespace sdp
