// A body in a pin's folder: its bytes, and then a checksum for each block. Every call may wait for the disk,
// and throws std::runtime_error.
#pragma once

#include <filesystem>

#include "proxy/disk/record.hpp"
#include "proxy/http/digest.hpp"
#include "sdp/base/unique_fd.hpp"

namespace proxy::pins {

namespace fs = std::filesystem;

class BlobWriter : Pinned {
 public:
  explicit BlobWriter(const fs::path& folder);
  ~BlobWriter();

  // Whole blocks, but for the last.
  void write(Bytes bytes);
  // Gives it its SHA-256 for a name, once it would outlast a power cut. That must be `expected`, if one is.
  std::string finish(Bytes expected = {});
  [[nodiscard]] std::uint64_t size() const { return size_; }

 private:
  fs::path unfinished_;
  sdp::UniqueFd file_;
  http::Sha256 hash_;
  std::string checksums_;
  std::uint64_t size_ = 0;
};

// Proof that it is not what was written.
class DamagedBlob : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The block that has `position`.
std::string read_block(const fs::path& blob, std::uint64_t size, std::uint64_t position);
std::uint64_t size_on_disk(std::uint64_t size);

// For the other files of a pin. One is written whole or not at all.
void write_whole(const fs::path& file, Bytes text);
void append_to(const fs::path& file, Bytes text);
// Empty if it is missing.
std::string read_from(const fs::path& file, std::uint64_t first = 0);
void sync_folder(const fs::path& folder);
// Of a file or folder that a crash has left.
inline constexpr Bytes kUnfinished = ".part";

}  // namespace proxy::pins
