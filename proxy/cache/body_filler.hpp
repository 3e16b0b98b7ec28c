#pragma once

#include "proxy/cache/store.hpp"
#include "proxy/relay/body.hpp"

namespace proxy::cache {

// Takes a body into the cache at its source's pace, so that a slow reader holds up nobody. Only a body that
// outgrows the cache falls back to the pace of its slowest reader. One that is never finished is removed.
class BodyFiller final : public BodySink {
 public:
  BodyFiller(Actor& filler, Store& store, Bytes key, EntryPtr entry, std::size_t object_bytes_max);
  ~BodyFiller();

  void take_from(BodySource& source) override;
  void finish(Bytes trailers) override { body_.finish(Body::State::Complete, trailers); }
  // It is no longer stored, and is only passed on to those who were reading it.
  [[nodiscard]] bool has_outgrown() const { return outgrown_; }

 private:
  // False if the slowest reader must catch up first.
  bool add_block();

  Store& store_;
  sdp::Budget& budget_;
  std::string key_;
  EntryPtr entry_;  // Held, so that it counts as in use and is not evicted.
  Body& body_;
  Waiter readers_;
  std::size_t object_bytes_max_;
  bool outgrown_ = false;
};

}  // namespace proxy::cache
