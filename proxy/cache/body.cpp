#include "proxy/cache/body.hpp"

namespace proxy::cache {

struct Body::Block : Pinned {
  Block(std::size_t bytes, Charge paid)
      : data(std::make_unique_for_overwrite<char[]>(bytes)), capacity(bytes), charge(std::move(paid)) {}

  // A long chain is freed in a loop, not by recursion.
  ~Block() {
    thread_local std::shared_ptr<Block>* unwinding = nullptr;
    if (unwinding != nullptr) {
      *unwinding = std::move(next);
      return;
    }
    unwinding = &next;
    while (next) std::exchange(next, nullptr).reset();
    unwinding = nullptr;
  }

  std::unique_ptr<char[]> data;
  std::size_t capacity;
  Charge charge;
  std::atomic<std::size_t> filled{0};
  std::shared_ptr<Block> next;
  std::atomic<bool> has_next{false};
};

Bytes Body::Cursor::available() {
  while (offset_ >= block_->capacity && block_->has_next.load(std::memory_order_acquire)) {
    offset_ -= block_->capacity;
    block_ = std::shared_ptr(block_->next);
  }
  const std::size_t filled = block_->filled.load(std::memory_order_acquire);
  return offset_ < filled ? Bytes(&block_->data[offset_], filled - offset_) : Bytes{};
}

Body::Body(std::optional<std::uint64_t> length, std::size_t capacity, Charge charge)
    : first_(std::make_shared<Block>(capacity, std::move(charge))),
      last_(first_),
      length_(length),
      memory_bytes_(capacity) {}

Body::Cursor Body::open() {
  const std::scoped_lock lock(mutex_);
  return Cursor(first_);
}

Buffer Body::room() {
  return Buffer(last_->data.get(), last_->capacity).subspan(last_->filled.load(std::memory_order_relaxed));
}

void Body::commit(std::size_t count) {
  size_ += count;
  last_->filled.fetch_add(count, std::memory_order_release);
}

void Body::add_block(std::size_t capacity, Charge charge) {
  memory_bytes_.fetch_add(capacity, std::memory_order_relaxed);
  last_->next = std::make_shared<Block>(capacity, std::move(charge));
  last_->has_next.store(true, std::memory_order_release);
  third_last_ = std::exchange(second_last_, last_);
  last_ = std::shared_ptr(last_->next);
}

void Body::finish(State state, Bytes trailers) {
  trailers_ = trailers;
  state_.store(state, std::memory_order_release);
  progress.notify();
}

void Body::stop_keeping() {
  const std::scoped_lock lock(mutex_);
  first_.reset();
}

}  // namespace proxy::cache
