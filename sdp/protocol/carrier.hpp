// All that a stream, and zero copy, may ask of the link that carries them.
#pragma once

#include <memory>

#include "sdp/base/pinned.hpp"
#include "sdp/protocol/wire.hpp"

namespace sdp {

class Advert;
class Link;
class Stream;

// What the two greetings came to.
struct LinkTerms {
  std::uint32_t unit = 0;  // Payload bytes for one credit.
  std::uint32_t first_sequence = 0;
  std::uint16_t own_ring = 0;
  std::uint16_t peer_ring = 0;
  std::uint16_t links_max = 1;
  bool shared = false;
  bool peer_pulls = false;
  bool bypass = false;
};

// One peer's right to read some bytes. Destroying the handle withdraws it.
struct Window {
  std::shared_ptr<void> handle;
  std::uint32_t key = 0;
};

class StreamCarrier : Pinned {
 public:
  [[nodiscard]] const LinkTerms& terms() const { return terms_; }
  [[nodiscard]] bool shared() const { return terms_.shared; }
  // For its public face: addresses, transport and memory.
  virtual Link& link() = 0;
  // Each credit needs a posted buffer of its own, so the ring cannot grow.
  [[nodiscard]] virtual bool ring_fixed() const = 0;

  // Room for a frame's body; null if there is none. A stream that gets no room for payload is notified of
  // some.
  virtual Buffer reserve_payload(Stream& stream, std::size_t wanted) = 0;
  // Straight after that: room for the body of one more frame, in a message of its own. Null if there is none.
  virtual Buffer reserve_spare_payload() = 0;
  // The oldest spare becomes the frame to commit next; or, if not `used`, all of them are given up.
  virtual void take_spare_payload(bool used) = 0;
  virtual Buffer reserve_control(std::size_t body_bytes) = 0;
  virtual void commit_frame(std::uint32_t stream, wire::Header header, std::size_t body_bytes) = 0;
  // Tells the server of a new stream. False if there was no room.
  [[nodiscard]] virtual bool send_open(Stream& stream) = 0;
  virtual void wait_for_room(Stream& stream, bool bulk) = 0;
  virtual std::shared_ptr<Advert> advertise(Stream& stream, Bytes bytes,
                                            std::shared_ptr<const void> owner) = 0;
  // Sends the peer a copy of this descriptor, beside the link's messages.
  [[nodiscard]] virtual bool pass(int /*descriptor*/) { return false; }

  // Asks for a flush, in which the stream's send_due() is called.
  virtual void mark_dirty(Stream& stream) = 0;
  virtual void mark_dirty() = 0;

  // These two end with the stream's detach(). The first tells the peer.
  virtual void reset(Stream& stream, wire::Mid mid, int error) = 0;
  virtual void remove(Stream& stream, int error) = 0;
  // The stream's owner has let go of it.
  virtual void on_released() = 0;

 protected:
  ~StreamCarrier() = default;

  LinkTerms terms_;
};

class ZeroCopyCarrier : public StreamCarrier {
 public:
  enum class Sent : std::uint8_t { Yes, NoCredit, NoRoom };

  [[nodiscard]] virtual Stream* find(std::uint32_t id) const = 0;
  // A message about an advert, which goes even if its stream has gone.
  virtual Sent send_notice(std::uint32_t stream, wire::Mid mid, Bytes body) = 0;
  // Lets this link's peer, and no other, read `bytes`, from the next send on. No handle if it cannot.
  virtual Window expose(Bytes bytes) = 0;
  // Starts reading the peer's memory, and returns how many bytes will come, all in one go.
  virtual std::uint32_t pull(const wire::SrcAvail& from) = 0;

 protected:
  ~ZeroCopyCarrier() = default;
};

}  // namespace sdp
