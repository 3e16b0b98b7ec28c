// A cached body, which readers on any worker stream from while one writer is still filling it.
//
// Readers see only Cursor. A disk store would put its own blocks behind that.
#pragma once

#include <atomic>

#include "proxy/cache/charge.hpp"
#include "proxy/io/notifier.hpp"

namespace proxy::cache {

class Body : Pinned {
  struct Block;

 public:
  enum class State : std::uint8_t { Filling, Complete, Failed };

  // The blocks that a cursor has passed can be freed, if the body no longer keeps them.
  class Cursor {
   public:
    Cursor() = default;
    explicit operator bool() const { return block_ != nullptr; }
    // The bytes that are here now; they stay valid until the next call.
    Bytes available();
    // Keeps what available() showed.
    [[nodiscard]] std::shared_ptr<const void> owner() const { return block_; }
    void advance(std::size_t count) { offset_ += count; }

   private:
    friend class Body;
    explicit Cursor(std::shared_ptr<Block> block) : block_(std::move(block)) {}
    std::shared_ptr<Block> block_;
    std::size_t offset_ = 0;
  };

  Body(std::optional<std::uint64_t> length, std::size_t capacity, Charge charge);

  // Null once the body has outgrown the cache.
  Cursor open();
  [[nodiscard]] State state() const { return state_.load(std::memory_order_acquire); }
  // Known from the start, or once complete.
  [[nodiscard]] std::optional<std::uint64_t> length() const {
    return state() == State::Complete ? size_ : length_;
  }
  [[nodiscard]] bool has_trailers() const { return state() == State::Complete && !trailers_.empty(); }
  [[nodiscard]] Bytes trailers() const { return trailers_; }
  Notifier progress;

  // The rest is for the writer.
  Buffer room();
  void commit(std::size_t count);
  void add_block(std::size_t capacity, Charge charge);
  void finish(State state, Bytes trailers = {});
  [[nodiscard]] std::uint64_t size() const { return size_; }
  // What its blocks are charged, as the eviction policy must know.
  [[nodiscard]] std::size_t memory_bytes() const { return memory_bytes_.load(std::memory_order_relaxed); }
  // From now on, the body lasts only until its present readers have passed.
  void stop_keeping();
  // Whether some reader has yet to reach the block before the last.
  [[nodiscard]] bool reader_lags() const { return !third_last_.expired(); }
  [[nodiscard]] bool has_readers() const { return last_.use_count() > 1; }
  Notifier reader_moved;

 private:
  std::mutex mutex_;
  std::shared_ptr<Block> first_;
  std::shared_ptr<Block> last_;
  std::weak_ptr<Block> second_last_;
  std::weak_ptr<Block> third_last_;
  std::optional<std::uint64_t> length_;
  std::uint64_t size_ = 0;
  std::atomic<std::size_t> memory_bytes_;
  std::string trailers_;
  std::atomic<State> state_{State::Filling};
};

}  // namespace proxy::cache
