#pragma once

#include "proxy/cache/body.hpp"
#include "proxy/relay/body.hpp"

namespace proxy::cache {

// One reader's way through a stored body, which may still be filling. While it waits, the fill's timeout
// applies.
class StoredBody final : public BodySource {
 public:
  // Without a `length`, to the body's end.
  StoredBody(Actor& reader, Body& body, Body::Cursor cursor, std::optional<std::uint64_t> length)
      : body_(body),
        cursor_(std::move(cursor)),
        progress_(reader, body.progress),
        left_(length.value_or(UINT64_MAX)) {}

  bool has_input() override {
    if (progress_.holds([this] { return body_.state() != Body::State::Filling || !kept().empty(); }))
      return true;
    body_.reader_moved.notify();
    return false;
  }
  std::size_t read(Buffer into) override {
    const std::size_t count = kept().copy(into.data(), into.size());
    advance(count);
    return count;
  }
  // The state is read before the bytes, so that an end covers all that the cursor shows.
  bool done() override { return left_ == 0 || (body_.state() == Body::State::Complete && kept().empty()); }
  const char* problem() override {
    return body_.state() == Body::State::Failed && kept().empty() ? "the fetch of the body failed" : nullptr;
  }
  [[nodiscard]] Bytes trailers() const override { return body_.has_trailers() ? body_.trailers() : Bytes{}; }
  [[nodiscard]] std::size_t limit(std::size_t most) const override {
    return std::min<std::uint64_t>(most, left_);
  }
  Bytes kept() override { return cursor_.available().substr(0, left_); }
  [[nodiscard]] std::shared_ptr<const void> keeper() const override { return cursor_.owner(); }
  void advance(std::size_t count) override {
    cursor_.advance(count);
    left_ -= count;
    taken_ += count;
  }
  [[nodiscard]] std::uint64_t activity() const override { return taken_; }

 private:
  Body& body_;
  Body::Cursor cursor_;
  Waiter progress_;
  std::uint64_t left_;
  std::uint64_t taken_ = 0;
};

}  // namespace proxy::cache
