// The stream between two members, over any other channel. It travels in frames, and no byte is shown until
// its frame has matched its checksum. Frames also carry notes, and beats: by those, a member that is waiting
// for a slow origin can be told from one that has frozen.
#pragma once

#include <atomic>

#include "proxy/io/channel.hpp"

namespace proxy::cluster {

class MemberChannel final : public Channel {
 public:
  static constexpr Duration kBeatPeriod = std::chrono::milliseconds(250);

  // The end that answers.
  MemberChannel(Loop& loop, Channel& below, std::uint64_t seed);
  // The end that asks. It breaks with ETIMEDOUT after hearing nothing for `patience`.
  MemberChannel(Loop& loop, std::unique_ptr<Channel> below, std::uint64_t seed, Duration patience);
  ~MemberChannel() override;

  void send_note(Bytes note);
  // Data that follows a note waits until the note has been taken.
  bool has_note();
  std::optional<std::string> take_note();
  // While set, beats are sent.
  void set_busy(bool busy);

  Bytes peek(std::size_t most) override;
  void consume(std::size_t count) override;
  std::size_t read(Buffer into) override;
  bool has_input() override;
  bool peer_finished() override { return error_ != 0 || below_.peer_finished(); }
  // Members end no message by closing, so every close is a break.
  [[nodiscard]] bool at_end() const override { return false; }
  [[nodiscard]] bool read_failed() const override { return error_ != 0 && unread_.empty(); }
  [[nodiscard]] int error() const override { return error_ != 0 ? error_ : below_.error(); }
  [[nodiscard]] bool connected() const override { return true; }
  [[nodiscard]] Transport transport() const override { return below_.transport(); }
  std::size_t write(Pieces pieces) override;
  void shutdown() override { below_.shutdown(); }
  void abort() override { below_.abort(); }

  // If set, it is raised by each byte of data, which only ever goes one way.
  std::atomic<std::uint64_t>* tally = nullptr;

 private:
  enum Kind : std::uint8_t { Data, Note, Beat };
  struct Header;

  bool flush_below() override { return below_.flush(); }
  void send_frame(Kind kind, Bytes payload);
  // Until there is data or a note, or nothing more has come.
  void receive();
  bool fill_to(std::size_t size);
  void on_tick();

  DeferredCall events_below_{loop_, [this] {
                               below_.flush();
                               wake_actor();
                             }};
  DeferredCall ticks_{loop_, [this] { on_tick(); }};
  std::unique_ptr<Channel> owned_;
  Channel& below_;
  Actor* earlier_actor_;
  std::uint64_t sending_seed_;  // These two count frames, so that one that is lost or repeated shows.
  std::uint64_t receiving_seed_;
  std::string frame_;
  std::size_t filled_ = 0;
  Bytes unread_;  // In `frame_`.
  std::optional<std::string> note_;
  // Counted in ticks, so that a pause of our own process is not held against the peer.
  std::int64_t silent_ticks_ = 0;
  std::int64_t silent_ticks_max_ = 0;
  int error_ = 0;
  bool busy_ = false;
  bool has_had_note_ = false;
};

}  // namespace proxy::cluster
