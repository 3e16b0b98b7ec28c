#pragma once

#include "proxy/http/chunked.hpp"
#include "proxy/http/head.hpp"
#include "proxy/io/channel.hpp"

namespace proxy {

// Reads exactly one body off a channel, whatever its framing, and knows a whole one from one cut short.
class BodyReader {
 public:
  BodyReader(Channel& from, http::Framing framing);

  // Decodes what has arrived into `into`, and returns how much.
  std::size_t read(Buffer into);
  // With no coding to undo, the caller may move up to limit() bytes itself, and report them to advance().
  [[nodiscard]] bool is_raw() const { return kind_ != http::Framing::Chunked; }
  [[nodiscard]] std::size_t limit(std::size_t most) const {
    return std::min<std::uint64_t>(most, remaining_);
  }
  void advance(std::size_t count) { remaining_ -= count; }

  [[nodiscard]] bool done() const;
  // Why the body will never be whole; null if it still may.
  [[nodiscard]] const char* problem() const;
  [[nodiscard]] Bytes trailers() const { return chunks_.trailers(); }
  [[nodiscard]] Channel& channel() const { return *from_; }

 private:
  Channel* from_;
  http::ChunkDecoder chunks_;
  std::uint64_t remaining_;
  http::Framing::Kind kind_;
};

}  // namespace proxy
