#pragma once

#include "proxy/relay/body.hpp"
#include "proxy/store/claim.hpp"
#include "proxy/store/store.hpp"

namespace proxy::store {

// Takes replies into a body, one after another, at the pace of the origin and the disk. So a slow reader
// holds up nobody, unless the body is passing. A body that it leaves beyond repair is removed.
class Intake final : public BodySink {
 public:
  Intake(Actor& filler, Store& store, Claim& claim, std::size_t object_bytes_max);
  ~Intake();

  void take_from(BodySource& source) override;
  void finish(Bytes trailers) override;
  // The rest of the reply is of no use.
  [[nodiscard]] bool failed() const override { return overtaken_; }
  // After each reply, however it ended.
  void end_reply();
  // After the last.
  void close();
  // Whether the disk or the readers have taken all that it brought. If not, watches for that.
  bool is_drained() { return is_window_below(1); }

 private:
  // False if the disk or a reader must catch up first.
  bool add_piece(std::uint64_t free);
  bool add_kept_piece(std::uint64_t free);
  bool add_transient_piece(std::uint64_t free);
  bool is_window_below(std::size_t pieces);
  void seal_piece();
  void discard_from(BodySource& source, std::uint64_t most);

  Loop& loop_;
  Store& store_;
  Claim& claim_;
  Body& body_;
  Waiter room_;
  std::size_t object_bytes_max_;
  Segment open_;                       // Being filled, if it has a piece.
  std::vector<std::uint64_t> window_;  // Where its transient segments start.
  TimePoint blocked_since_ = kNever;
  bool overtaken_ = false;
  bool announced_ = false;
  bool is_closed_ = false;
};

}  // namespace proxy::store
