// One reader's place in a body. While it lives, the bytes ahead of it are wanted: fills go on for them, and a
// passing body keeps them.
#pragma once

#include "proxy/disk/file.hpp"
#include "proxy/store/body.hpp"

namespace proxy::store {

class Cursor {
 public:
  // What is at a position.
  struct View {
    enum Kind : std::uint8_t {
      Ready,
      Awaited,  // The body's `progress` tells when to look again.
      Gap,      // Nobody is bringing it.
      End,
      Lost,
    };
    Kind kind = Awaited;
    std::uint64_t end = 0;  // Of the bytes that are ready, which are in the piece or the file.
    std::shared_ptr<Piece> piece;
    std::uint64_t piece_first = 0;
    std::shared_ptr<disk::File> file;
  };

  Cursor() = default;
  // Null if the body is passing. A settled one must outlive it.
  explicit Cursor(Body& body, Source furthest = Source::Relay);
  Cursor(Cursor&&) noexcept = default;
  Cursor& operator=(Cursor&& other) noexcept {
    std::swap(body_, other.body_);
    std::swap(owned_, other.owned_);
    std::swap(want_, other.want_);
    std::swap(furthest_, other.furthest_);
    return *this;
  }
  ~Cursor();

  explicit operator bool() const { return body_ != nullptr; }
  // The reader now wants only these bytes. Never waits for the disk, but may set it to work.
  // A reader that `is_fast` is shown more of a file at once.
  View look(std::uint64_t position, std::uint64_t end, bool is_fast = false);
  // The first of these bytes that is not held; `end` if there is none.
  std::uint64_t first_gap(std::uint64_t position, std::uint64_t end);
  // Whether this byte is held, or a fill is close to it.
  bool is_near(std::uint64_t position);
  // Whether it would wait for a fill there.
  bool is_coming(std::uint64_t position);

 private:
  View look_locked(std::uint64_t position, std::uint64_t end, bool is_fast);

  Body* body_ = nullptr;
  std::shared_ptr<Body> owned_;  // These two are null if the body is settled.
  std::unique_ptr<Body::Want> want_;
  Source furthest_ = Source::Relay;  // That it waits for.
};

}  // namespace proxy::store
