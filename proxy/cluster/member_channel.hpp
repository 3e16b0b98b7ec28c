// The stream between two members, inside their TLS. It travels in frames, which carry data, notes and beats.
// Where both trust the fabric, the frames lie outside TLS: stripes go in the clear, and all else is sealed.
// By beats, a member that is waiting for a slow origin can be told from one that has frozen.
#pragma once

#include <atomic>

#include "proxy/cluster/clear_frame.hpp"
#include "proxy/io/channel.hpp"
#include "proxy/tls/session.hpp"

namespace proxy::cluster {

class MemberChannel final : public Channel {
 public:
  static constexpr Duration kBeatPeriod = std::chrono::milliseconds(250);

  // The end that asks has a `patience`, and breaks with ETIMEDOUT after hearing nothing for that long.
  // It gives `link` back to its actor at the end, unless it is made its owner.
  MemberChannel(Loop& loop, Channel& link, const tls::SessionPtr& session, Duration patience = {});
  ~MemberChannel() override;
  void own(std::unique_ptr<Channel> link) { owned_ = std::move(link); }

  void send_note(Bytes note);
  // Data that follows a note waits until the note has been taken.
  bool has_note();
  std::optional<std::string> take_note();
  // While set, beats are sent.
  void set_busy(bool busy);
  // For the side that asks: several beats have not come.
  [[nodiscard]] bool misses_beats() const { return silent_ticks_ > 2; }

  Bytes peek(std::size_t most) override;
  void consume(std::size_t count) override;
  std::size_t read(Buffer into) override { return read_kept(into, nullptr); }
  std::size_t read_kept(Buffer into, const std::shared_ptr<const void>& keeper) override;
  bool has_input() override;
  bool peer_finished() override { return error_ != 0 || below_.peer_finished(); }
  // Members end no message by closing, so every close is a break.
  [[nodiscard]] bool at_end() const override { return false; }
  [[nodiscard]] bool read_failed() const override { return error_ != 0; }
  [[nodiscard]] int error() const override { return error_ != 0 ? error_ : below_.error(); }
  [[nodiscard]] bool connected() const override { return true; }
  [[nodiscard]] Transport transport() const override { return below_.transport(); }
  std::size_t write(Pieces pieces) override;
  void shutdown() override { below_.shutdown(); }
  void abort() override { below_.abort(); }

  // Whether the member could read so many bytes of the stripe in place.
  [[nodiscard]] bool lends_stripe(std::size_t size) const;
  // Takes all of them, up to ClearFrame::kBytesMax. Only after flush() has succeeded, which it next does when
  // they have gone.
  void lend_stripe(Bytes bytes, std::shared_ptr<const void> owner);

  // If set, it is raised by each byte of data, which only ever goes one way.
  std::atomic<std::uint64_t>* tally = nullptr;
  // And this by each byte of a clear frame that is copied once more than it need be.
  std::atomic<std::uint64_t>* set_aside_tally = nullptr;
  // While set, the data that is written is a body and nothing else.
  bool sends_stripe = false;

 private:
  enum Kind : std::uint8_t { Data, Note, Beat, ClearData };
  struct Header;

  // The payload of a clear frame, while it is on its way.
  struct Lent {
    Bytes rest;
    std::shared_ptr<const void> owner;
    std::shared_ptr<Loan> loan;
    bool was_declined = false;
  };

  bool flush_below() override { return below_.flush() && (lent_.rest.empty() || flush_lent()); }
  bool flush_lent();
  // With `payload_follows`, the caller sends that.
  void send_frame(Kind kind, Bytes payload, bool payload_follows = false);
  // Until there is data or a note, or nothing more has come.
  void receive();
  bool fill_to(std::size_t size);
  void take_frame(const Header& header, Bytes payload);
  std::size_t read_below(Buffer into);
  std::size_t read_some(Buffer into, const std::shared_ptr<const void>& keeper);
  void after_clear_frame_read();
  // After a read from below.
  void on_read(std::size_t count);
  void on_data_taken(std::size_t count);
  void on_data_sent(std::size_t count);
  void on_tick();

  DeferredCall events_below_ = DeferredCall::passing_on_events(loop_, [this] {
    flush_below();
    wake_actor();
  });
  DeferredCall ticks_{loop_, [this] { on_tick(); }};
  std::unique_ptr<Channel> owned_;
  Actor* earlier_actor_;
  tls::SessionPtr sealer_;  // One of these two is null.
  std::unique_ptr<Channel> secured_;
  Channel& below_;
  std::string early_;  // It came with the end of the handshake.
  std::string ready_;  // Data that has been unsealed.
  std::string frame_;  // A header, and a note after it. Data goes straight to its reader.
  std::size_t filled_ = 0;
  std::size_t data_left_ = 0;  // Of a frame inside TLS.
  ClearFrame clear_{std::bind_front(&MemberChannel::read_below, this)};
  Lent lent_;
  std::optional<std::string> note_;
  // Counted in ticks, so that a pause of our own process is not held against the peer.
  std::int64_t silent_ticks_ = 0;
  std::int64_t silent_ticks_max_;
  int error_ = 0;
  bool busy_ = false;
};

}  // namespace proxy::cluster
