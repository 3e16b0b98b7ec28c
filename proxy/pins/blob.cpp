#include "proxy/pins/blob.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <boost/endian/conversion.hpp>

#include "proxy/http/text.hpp"
#include "proxy/pins/manifest.hpp"

namespace proxy::pins {
namespace {

using disk::kBlockBytes;
constexpr std::size_t kChecksumBytes = 8;

sdp::UniqueFd open_to_write(const fs::path& path, int flags) {
  sdp::UniqueFd file(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0600));
  if (!file) disk::fail("write " + path.string());
  return file;
}

void write_all(int file, Bytes bytes, const fs::path& path) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(file, bytes.data(), bytes.size());
    if (count < 0) disk::fail("write " + path.string());
    bytes.remove_prefix(count);
  }
}

void write_durably(int file, Bytes bytes, const fs::path& path) {
  write_all(file, bytes, path);
  if (fdatasync(file) != 0) disk::fail("write " + path.string());
}

// Short at the file's end, and empty if there is no file.
std::string read_at(const fs::path& path, std::uint64_t first, std::size_t count) {
  const sdp::UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file && errno == ENOENT) return "";
  std::string bytes(count, '\0');
  const ssize_t got = file ? pread(file.get(), bytes.data(), count, static_cast<off_t>(first)) : -1;
  if (got < 0) disk::fail("read " + path.string());
  bytes.resize(got);
  return bytes;
}

std::string checksum_of(std::uint64_t first, Bytes block) {
  std::string bytes(kChecksumBytes, '\0');
  boost::endian::store_little_u64(reinterpret_cast<unsigned char*>(bytes.data()),
                                  disk::checksum(0, first, block));
  return bytes;
}

fs::path unfinished_in(const fs::path& folder) { return folder / http::join(new_id(), kUnfinished); }

}  // namespace

BlobWriter::BlobWriter(const fs::path& folder)
    : unfinished_(unfinished_in(folder)), file_(open_to_write(unfinished_, O_EXCL)) {}

BlobWriter::~BlobWriter() { unlink(unfinished_.c_str()); }

void BlobWriter::write(Bytes bytes) {
  hash_.add(bytes);
  write_all(file_.get(), bytes, unfinished_);
  sync_file_range(file_.get(), static_cast<off_t>(size_), 0, SYNC_FILE_RANGE_WRITE);
  for (std::size_t at = 0; at < bytes.size(); at += kBlockBytes)
    checksums_ += checksum_of(size_ + at, bytes.substr(at, kBlockBytes));
  size_ += bytes.size();
}

std::string BlobWriter::finish(Bytes expected) {
  std::string name = http::to_hex(hash_.finish());
  if (!expected.empty() && name != expected)
    throw std::runtime_error(http::join("the file ", expected, " does not have that SHA-256"));
  write_durably(file_.get(), checksums_, unfinished_);
  posix_fadvise(file_.get(), 0, 0, POSIX_FADV_DONTNEED);
  fs::rename(unfinished_, unfinished_.parent_path() / name);
  return name;
}

std::uint64_t size_on_disk(std::uint64_t size) {
  return size + ((size + kBlockBytes - 1) / kBlockBytes * kChecksumBytes);
}

std::string read_block(const fs::path& blob, std::uint64_t size, std::uint64_t position) {
  const std::uint64_t index = position / kBlockBytes;
  const std::uint64_t first = index * kBlockBytes;
  std::string block = read_at(blob, first, std::min(kBlockBytes, size - first));
  if (read_at(blob, size + (index * kChecksumBytes), kChecksumBytes) != checksum_of(first, block))
    throw DamagedBlob(blob.string() + " is damaged");
  return block;
}

void sync_folder(const fs::path& folder) {
  const sdp::UniqueFd opened(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!opened || fsync(opened.get()) != 0) disk::fail("write " + folder.string());
}

void write_whole(const fs::path& file, Bytes text) {
  const fs::path unfinished = unfinished_in(file.parent_path());
  write_durably(open_to_write(unfinished, O_EXCL).get(), text, file);
  fs::rename(unfinished, file);
  sync_folder(file.parent_path());
}

void append_to(const fs::path& file, Bytes text) {
  write_durably(open_to_write(file, O_APPEND).get(), text, file);
  sync_folder(file.parent_path());
}

std::string read_from(const fs::path& file, std::uint64_t first) {
  const std::uint64_t size = fs::exists(file) ? fs::file_size(file) : 0;
  return size > first ? read_at(file, first, size - first) : "";
}

}  // namespace proxy::pins
