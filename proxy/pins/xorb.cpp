#include "proxy/pins/xorb.hpp"

#include <lz4frame.h>

#include <boost/endian/conversion.hpp>
#include <memory>
#include <stdexcept>

namespace proxy::pins {
namespace {

// See huggingface.co/docs/xet/xorb.
struct ChunkHead {
  static constexpr std::size_t kBytes = 8;
  enum Scheme : std::uint8_t { Plain, Lz4, GroupedLz4 };

  explicit ChunkHead(Bytes text)
      : stored_size(size_at(text.substr(1))),
        scheme(static_cast<std::uint8_t>(text[4])),
        size(size_at(text.substr(5))) {
    if (text[0] != 0 || scheme > GroupedLz4) throw std::runtime_error("a xorb is of an unknown kind");
  }
  static std::uint32_t size_at(Bytes text) {
    return boost::endian::load_little_u24(reinterpret_cast<const unsigned char*>(text.data()));
  }

  std::uint32_t stored_size;
  std::uint8_t scheme;
  std::uint32_t size;
};

std::string decompressed(Bytes frame, std::size_t size) {
  LZ4F_dctx* context = nullptr;
  if (LZ4F_createDecompressionContext(&context, LZ4F_VERSION) != 0) throw std::bad_alloc();
  const std::unique_ptr<LZ4F_dctx, decltype(&LZ4F_freeDecompressionContext)> owner(
      context, LZ4F_freeDecompressionContext);
  std::string plain(size, '\0');
  std::size_t taken = frame.size();
  if (LZ4F_decompress(context, plain.data(), &size, frame.data(), &taken, nullptr) != 0)
    throw std::runtime_error("a xorb's chunk cannot be decompressed");
  plain.resize(size);
  return plain;
}

// The first byte of each four was put first, then the second of each, and so on.
std::string ungrouped(Bytes grouped) {
  std::string plain(grouped.size(), '\0');
  std::size_t from = 0;
  for (std::size_t group = 0; group < 4; ++group) {
    for (std::size_t to = group; to < plain.size(); to += 4) plain[to] = grouped[from++];
  }
  return plain;
}

}  // namespace

XetFile::XetFile(XetPlan plan, std::uint64_t count, Read read)
    : plan_(std::move(plan)), left_(count), read_(std::move(read)), starts_(plan_.sources.size(), {0}) {}

std::string XetFile::bytes_at(std::size_t source, std::uint64_t offset, std::size_t count) {
  const XetPlan::Source& whole = plan_.sources[source];
  if (offset + count > whole.end - whole.first) throw std::runtime_error("a xorb ends within a chunk");
  std::string bytes;
  while (bytes.size() < count)
    bytes.append(read_(source, offset + bytes.size()).substr(0, count - bytes.size()));
  return bytes;
}

std::uint64_t XetFile::start_of(std::size_t source, std::size_t chunk) {
  std::vector<std::uint32_t>& starts = starts_[source];
  while (starts.size() <= chunk) {
    const ChunkHead head(bytes_at(source, starts.back(), ChunkHead::kBytes));
    starts.push_back(starts.back() + ChunkHead::kBytes + head.stored_size);
  }
  return starts[chunk];
}

std::string XetFile::next_chunk() {
  while (term_ < plan_.terms.size() && plan_.terms[term_].first_chunk == plan_.terms[term_].end_chunk)
    ++term_;
  if (term_ == plan_.terms.size()) throw std::runtime_error("the xorbs hold less than the file");
  XetPlan::Term& term = plan_.terms[term_];
  const std::uint64_t start = start_of(term.source, term.first_chunk);
  const std::uint64_t end = start_of(term.source, ++term.first_chunk);
  std::string chunk = bytes_at(term.source, start, end - start);
  const ChunkHead head(chunk);
  chunk.erase(0, ChunkHead::kBytes);
  if (head.scheme != ChunkHead::Plain) chunk = decompressed(chunk, head.size);
  if (chunk.size() != head.size) throw std::runtime_error("a xorb's chunk is not of the size that it states");
  return head.scheme == ChunkHead::GroupedLz4 ? ungrouped(chunk) : chunk;
}

std::string XetFile::next() {
  constexpr std::uint64_t kLotBytes = std::uint64_t{1} << 20;
  std::string lot;
  while (lot.size() < std::min(left_, kLotBytes)) {
    const std::string chunk = next_chunk();
    const std::size_t skipped = std::min<std::uint64_t>(plan_.skipped_bytes, chunk.size());
    plan_.skipped_bytes -= skipped;
    lot.append(chunk, skipped, left_ - lot.size());
  }
  left_ -= lot.size();
  return lot;
}

}  // namespace proxy::pins
