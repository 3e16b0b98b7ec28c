// One SDP byte stream: credits, a ring that tunes itself, half-close and abort. It does no I/O.
//
// Nothing here blocks. A call that cannot finish returns short, and the observer hears when to try again.
#pragma once

#include <memory>

#include "sdp/base/address.hpp"
#include "sdp/base/list.hpp"
#include "sdp/protocol/bypass.hpp"
#include "sdp/protocol/carrier.hpp"
#include "sdp/protocol/credits.hpp"
#include "sdp/protocol/inbox.hpp"
#include "sdp/settings.hpp"

namespace sdp {

class Hub;

// Closes like a socket: in order if everything was read, else by a reset.
struct StreamCloser {
  void operator()(Stream* stream) const;
};
using StreamPtr = std::unique_ptr<Stream, StreamCloser>;

class Stream : Pinned {
 public:
  enum Event : std::uint8_t { kReadable = 1, kWritable = 2, kClosed = 4 };

  class Observer {
   public:
    virtual void on_stream_events(unsigned events) = 0;

   protected:
    ~Observer() = default;
  };

  // A stream that waits for a link.
  static StreamPtr create(Hub& hub, std::uint16_t client_port);

  void observe(Observer* observer) { observer_ = observer; }

  [[nodiscard]] bool connected() const { return connected_; }
  // An errno value once the stream has failed. What arrived before that can still be read.
  [[nodiscard]] int error() const { return error_; }
  // The peer said DisConn: after the unread bytes comes a clean end.
  [[nodiscard]] bool peer_finished() const { return peer_finished_; }
  [[nodiscard]] std::size_t unread() const { return inbox_.size() + (bypass_ ? bypass_->unread : 0); }

  // The pieces last until the engine next runs.
  std::size_t peek(std::span<iovec> pieces) const;
  std::size_t copy(std::size_t skip, Buffer into) const;
  void consume(std::size_t count);
  std::size_t read(Buffer into);
  // With Settings::takes_bypass, only read() sees every unread byte. Call this before the other three.
  void gather_bypassed();

  // Sends what fits of `pieces`, less their first `skip` bytes.
  std::size_t write(Pieces pieces, std::size_t skip = 0);
  // Room in the very buffer that will be sent; empty if there is none. commit() must come next.
  Buffer reserve(std::size_t wanted);
  void commit(std::size_t count);
  // The same with as many buffers as the link can give, for one readv(). Returns those of `pieces` that it
  // set.
  Pieces reserve_pieces(std::size_t wanted, std::span<iovec> pieces);
  void commit_pieces(Pieces reserved, std::size_t count);
  // Invites the peer to read the first of `bytes` in place. Null if they should be written instead. Until the
  // advert ends, which makes the stream writable again, they must not change; `owner` is kept that long.
  std::shared_ptr<Advert> advertise(Bytes bytes, std::shared_ptr<const void> owner = {});
  [[nodiscard]] bool would_advertise(std::size_t size) const;
  // The same, whatever the settings say, and though the peer has declined before.
  std::shared_ptr<Advert> advertise_regardless(Bytes bytes, std::shared_ptr<const void> owner);
  [[nodiscard]] bool can_advertise() const { return carrier_ != nullptr && carrier_->terms().peer_pulls; }

  // A server's side of a bypass. The observer hears of each change of phase.
  [[nodiscard]] bool may_offer_bypass() const;
  // The client gets its own copy of `descriptor`. False if it could not be sent now.
  bool offer_bypass(int descriptor);
  [[nodiscard]] Bypass::Phase bypass_phase() const { return bypass_ ? bypass_->phase : Bypass::Phase::None; }
  // Like reserve() and commit(), for an open one. The bytes must be there by the commit.
  std::size_t reserve_bypass(std::size_t wanted);
  void commit_bypass(std::uint64_t offset, std::size_t count);
  // Its phase is None again once the client has all that was announced.
  void withdraw_bypass();

  void shutdown();
  void abort();
  // Aborts a stream just accepted, so that its client sees ECONNREFUSED.
  void refuse();
  // Ends a stream that never got a link.
  void fail(int error);

  [[nodiscard]] Link* link() const { return carrier_ != nullptr ? &carrier_->link() : nullptr; }
  [[nodiscard]] std::uint16_t client_port() const { return client_port_; }
  // These two need a link.
  [[nodiscard]] Address peer_address() const;
  [[nodiscard]] Address own_address() const;
  [[nodiscard]] std::uint32_t ring_depth() const { return depth_; }
  [[nodiscard]] std::uint32_t ring_used() const;
  // State, unread bytes and an even share of the link.
  [[nodiscard]] std::size_t memory_bytes() const;
  // What a ring of this depth is charged to the budget: the most that it can hold.
  static std::size_t ring_bytes(std::uint32_t depth, std::uint32_t buffer_bytes);

  // From here on it is for the link that carries it, and the hub.

  // False if its first ring does not fit the budget. The server has yet to hear of one that `must_open`.
  [[nodiscard]] bool attach(StreamCarrier& carrier, std::uint32_t id, bool must_open = false);
  // Destroys it, if its owner has let go.
  void detach(int error);
  // False on the peer's mistake.
  [[nodiscard]] bool on_frame(const wire::Frame& frame);
  // The same, for a bypass. `source` came with an offer, if the process had room for it.
  [[nodiscard]] bool on_bypass_frame(const wire::Frame& frame, std::unique_ptr<BypassSource> source);
  // Sends the messages that are due. False if the link had no room for one.
  [[nodiscard]] bool send_due();
  // A message that spends a control credit.
  ZeroCopyCarrier::Sent send_notice(wire::Mid mid, Bytes body);
  // On a link of its own; without a credit for it, the disconnect alone tells the peer the same.
  void send_abort();
  void notify(unsigned events);
  void deliver_events();
  void retune();
  void shrink_if_slow();

  [[nodiscard]] std::uint32_t id() const { return id_; }
  [[nodiscard]] bool must_open() const { return must_open_; }
  // We have said DisConn, or have yet to.
  [[nodiscard]] bool finished() const { return finished_; }
  [[nodiscard]] bool must_finish() const { return shut_down_ && !finished_; }
  [[nodiscard]] bool released() const { return released_; }
  // Its turn to write on the link has come.
  [[nodiscard]] bool called() const { return called_; }
  void set_called(bool called) { called_ = called; }

  // Spends a credit on a SrcAvail, and holds back what would follow it.
  wire::Header begin_advert();
  void on_advert_ended(bool declined);
  [[nodiscard]] bool pulling() const { return pulling_; }
  void on_pulled(Bytes bytes);
  // It takes over the budget's charge for so many buffers, which it now holds.
  void on_batch_pulled(std::uint32_t buffers) { charged_ += buffers; }
  void on_pull_answered() { pulling_ = false; }

  // Its owner lets go. It lives on until its last messages are sent.
  void release();

  ListHook ready_hook;  // Has events for its observer.
  ListHook turn_hook;   // Waits for room on its link, or for a link.
  ListHook dirty_hook;  // May owe the peer a message.
  ListHook grown_hook;  // Its ring is deeper than the minimum.

 private:
  Stream(Hub& hub, std::uint16_t client_port) : hub_(hub), client_port_(client_port) {}
  ~Stream();

  [[nodiscard]] bool on_data(const wire::Frame& frame);
  // Spends the peer's credits on `size` bytes. False on its mistake.
  [[nodiscard]] bool accept_payload(const wire::Header& header, std::size_t size);
  void after_data(const wire::Header& header, std::size_t size);
  void on_read(std::size_t count);
  [[nodiscard]] std::uint32_t cost_of(std::size_t bytes) const {
    return static_cast<std::uint32_t>((bytes + unit_ - 1) / unit_);
  }

  [[nodiscard]] bool on_bypass_answer(wire::Mid mid);
  [[nodiscard]] bool on_bypass_data(const wire::Frame& frame);
  std::size_t read_bypassed(Buffer into);
  // False if the descriptor failed, and some are lost.
  [[nodiscard]] bool move_bypassed_to_inbox();
  void drop_bypass();
  [[nodiscard]] bool send_bypass_notice();

  // Whether payload may follow now. If not, the observer will hear when.
  [[nodiscard]] bool may_write();
  [[nodiscard]] bool send_control(wire::Mid mid, Credits::Kind kind, Bytes body = {});
  void send_later();

  [[nodiscard]] std::uint32_t room() const;
  [[nodiscard]] bool should_grant() const;
  [[nodiscard]] std::uint32_t depth_min() const;
  [[nodiscard]] std::uint32_t depth_max() const;
  void set_depth(std::uint32_t depth);
  void refund();

  Hub& hub_;
  StreamCarrier* carrier_ = nullptr;
  Observer* observer_ = nullptr;
  Inbox inbox_;
  std::unique_ptr<Bypass> bypass_;
  Credits credits_;
  std::uint32_t id_ = 0;
  std::uint32_t unit_ = 1;  // The payload that one credit buys.
  std::uint32_t read_lately_ = 0;
  std::uint16_t depth_ = 0;
  std::uint16_t charged_ = 0;  // The depth paid for; lags behind a shrink until the credits are spent.
  std::uint16_t client_port_;
  std::uint8_t error_ = 0;
  std::uint8_t events_ = 0;
  bool connected_ : 1 = false;
  bool must_open_ : 1 = false;
  bool must_ack_resize_ : 1 = false;
  bool advertising_ : 1 = false;
  bool advert_declined_ : 1 = false;  // Its reader is slow or short of memory, so it gets no more.
  bool bypass_declined_ : 1 = false;
  bool pulling_ : 1 = false;
  bool shut_down_ : 1 = false;
  bool finished_ : 1 = false;
  bool peer_finished_ : 1 = false;
  bool wants_credit_ : 1 = false;
  bool peer_starved_ : 1 = false;
  bool released_ : 1 = false;
  bool called_ : 1 = false;
};

}  // namespace sdp
