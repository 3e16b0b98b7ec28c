#pragma once

#include "proxy/cache/claim.hpp"
#include "proxy/cache/store.hpp"
#include "proxy/relay/body.hpp"

namespace proxy::cache {

// Takes replies into a body, one after another, at the pace of the origin and the disk. So a slow reader
// holds up nobody, unless the body is passing. A body that it leaves beyond repair is removed.
class BodyFiller final : public BodySink {
 public:
  BodyFiller(Actor& filler, Store& store, Bytes key, ClaimPtr claim, std::size_t object_bytes_max);
  ~BodyFiller();

  void take_from(BodySource& source) override;
  void finish(Bytes trailers) override;
  // The rest of the reply is of no use.
  [[nodiscard]] bool failed() const override { return overtaken_; }
  // After each reply, however it ended.
  void end_reply();
  // Whether the disk or the readers have taken all that it brought. If not, watches for that.
  bool is_drained() { return is_window_below(1); }

  [[nodiscard]] Claim& claim() const { return *claim_; }

 private:
  // False if the disk or a reader must catch up first.
  bool add_piece(std::uint64_t free);
  bool add_kept_piece(std::uint64_t free);
  bool is_window_below(std::size_t pieces);
  void seal_piece();
  void discard_from(BodySource& source, std::uint64_t most);

  Loop& loop_;
  Store& store_;
  std::string key_;
  ClaimPtr claim_;
  Body& body_;
  Waiter room_;
  std::size_t object_bytes_max_;
  Segment open_;                       // Being filled, if it has a piece.
  std::vector<std::uint64_t> window_;  // Where its transient segments start.
  TimePoint blocked_since_ = kNever;
  bool overtaken_ = false;
  bool announced_ = false;
};

}  // namespace proxy::cache
