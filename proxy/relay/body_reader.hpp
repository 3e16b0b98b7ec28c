#pragma once

#include "proxy/http/chunked.hpp"
#include "proxy/http/head.hpp"
#include "proxy/relay/body.hpp"

namespace proxy {

// Reads exactly one body off a channel, whatever its framing, and knows a whole one from one cut short.
class BodyReader : public BodySource {
 public:
  // It wakes the channel's actor when it opens.
  class Gate {
   public:
    virtual bool is_open() = 0;

   protected:
    ~Gate() = default;
  };

  BodyReader() = default;
  BodyReader(Channel& from, http::Framing framing) { begin(from, framing); }
  virtual ~BodyReader() = default;

  void begin(Channel& from, http::Framing framing);
  // Appends the whole body, if it is small and here already.
  bool take_if_small(std::string& into);

  bool has_input() final { return !is_held_back() && from_->has_input(); }
  std::size_t read(Buffer into) final { return read_kept(into, nullptr); }
  std::size_t read_kept(Buffer into, const std::shared_ptr<const void>& keeper) final;
  // They must not be larger than limit().
  std::size_t read_pieces(Pieces into) final;
  bool done() final;
  const char* problem() final;
  [[nodiscard]] Bytes trailers() const final { return chunks_.trailers(); }
  [[nodiscard]] std::size_t limit(std::size_t most) const final {
    return std::min<std::uint64_t>(most, remaining_);
  }
  Channel* raw_channel() final { return kind_ != http::Framing::Chunked ? from_ : nullptr; }
  void advance(std::size_t count) final { remaining_ -= count; }
  [[nodiscard]] std::uint64_t activity() const override { return from_->bytes_in; }

  Gate* gate = nullptr;

 private:
  // Reads ask too, since a pump makes its first without a look.
  [[nodiscard]] bool is_held_back() const { return gate != nullptr && !gate->is_open(); }

  Channel* from_ = nullptr;
  http::ChunkDecoder chunks_;
  std::uint64_t remaining_ = 0;
  http::Framing::Kind kind_ = http::Framing::None;
};

}  // namespace proxy
