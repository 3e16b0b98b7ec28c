// Puts a file together from the chunks that Xet's xorbs hold. It does no I/O of its own.
#pragma once

#include <functional>

#include "proxy/pins/xet_list.hpp"

namespace proxy::pins {

class XetFile {
 public:
  // Gives at least one of a source's bytes, from `offset` on. They must last until the next call.
  using Read = std::function<Bytes(std::size_t source, std::uint64_t offset)>;

  // Gives `count` bytes, from where the plan begins.
  XetFile(XetPlan plan, std::uint64_t count, Read read);
  // At least one byte. Throws std::runtime_error if the xorbs are not what the plan says.
  std::string next();

 private:
  std::string bytes_at(std::size_t source, std::uint64_t offset, std::size_t count);
  std::uint64_t start_of(std::size_t source, std::size_t chunk);
  std::string next_chunk();

  XetPlan plan_;
  std::uint64_t left_;
  Read read_;
  std::size_t term_ = 0;
  // Of each source's chunks, as far as they are known. A file may come back to a source many times.
  std::vector<std::vector<std::uint32_t>> starts_;
};

}  // namespace proxy::pins
