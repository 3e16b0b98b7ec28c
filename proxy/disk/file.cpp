#include "proxy/disk/file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <thread>

namespace proxy::disk {
namespace {
std::mutex uses_mutex;
std::map<std::string, int> uses;
constexpr std::size_t kSectorBytes = 4096;
constexpr int kPopulateRead = 22;  // MADV_POPULATE_READ, which older headers lack.
}  // namespace

File::Use::Use(const std::string& path) : path_(&path) {
  const std::scoped_lock lock(uses_mutex);
  ++uses[path];
}

bool File::Use::end() {
  if (path_ == nullptr) return false;
  const std::scoped_lock lock(uses_mutex);
  const auto count = uses.find(*std::exchange(path_, nullptr));
  if (--count->second > 0) return false;
  uses.erase(count);
  return true;
}

File::~File() {
  struct stat status{};
  if (use_.end() && fstat(file_.get(), &status) == 0 && status.st_nlink == 0)
    std::ignore = ftruncate(file_.get(), 0);
}

File::File(const std::filesystem::path& path, bool make_if_missing, bool is_bulk) : path_(path) {
  const auto open_file = [&] {
    return open(path_.c_str(), O_RDWR | (make_if_missing ? O_CREAT : 0) | O_CLOEXEC | O_NOFOLLOW, 0600);
  };
  file_ = sdp::UniqueFd(open_file());
  if (!file_ && errno == ENOENT && make_if_missing) {
    for (const auto& folder : {path.parent_path().parent_path(), path.parent_path()})
      mkdir(folder.c_str(), 0700);
    file_ = sdp::UniqueFd(open_file());
  }
  // A disk that has turned read-only can still serve what it has.
  if (!file_ && errno == EROFS) file_ = sdp::UniqueFd(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW));
  if (!file_) fail("open " + path_);
  // Workers read this descriptor. Neither a new access time nor the kernel's read-ahead may make them wait.
  fcntl(file_.get(), F_SETFL, O_NOATIME);
  posix_fadvise(file_.get(), 0, 0, POSIX_FADV_RANDOM);
  if (is_bulk)
    direct_ = sdp::UniqueFd(open(path_.c_str(), O_RDWR | O_DIRECT | O_NOATIME | O_CLOEXEC | O_NOFOLLOW));
}

bool File::write(std::uint64_t offset, Bytes bytes) const {
  const bool is_aligned =
      (offset | bytes.size() | reinterpret_cast<std::uintptr_t>(bytes.data())) % kSectorBytes == 0;
  // Whatever stops this, the other way either gets past it or names it.
  if (direct_ && is_aligned &&
      pwrite(direct_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset)) == std::ssize(bytes))
    return false;
  // This write is a copy, and the scheduler would let it keep a worker off their shared core for
  // milliseconds.
  constexpr std::size_t kStepBytes = std::size_t{64} * 1024;
  constexpr auto kTurn = std::chrono::microseconds(200);
  for (TimePoint turn_ends = Clock::now() + kTurn; !bytes.empty();) {
    const ssize_t count =
        pwrite(file_.get(), bytes.data(), std::min(bytes.size(), kStepBytes), static_cast<off_t>(offset));
    if (count < 0) fail("write " + path_);
    offset += count;
    bytes.remove_prefix(count);
    if (Clock::now() < turn_ends) continue;
    std::this_thread::yield();
    turn_ends = Clock::now() + kTurn;
  }
  return true;
}

bool File::check(ObjectId id, const Extent& extent) const {
  thread_local std::vector<char> buffer(kBlockBytes);
  return load(id, extent, buffer.data());
}

bool File::load(ObjectId id, const Extent& extent, char* into) const {
  const ssize_t count = pread(file_.get(), into, extent.count, static_cast<off_t>(extent.first));
  if (count < 0) fail("read " + path_);
  const Bytes bytes(into, count);
  return bytes.size() == extent.count && checksum(id, extent.first, bytes) == extent.checksum;
}

std::optional<bool> File::load_directly(ObjectId id, const Extent& extent, char* block) const {
  if (!direct_ || extent.first % kSectorBytes != 0) return std::nullopt;
  const std::size_t sectors = (extent.count + kSectorBytes - 1) / kSectorBytes;
  const ssize_t count = pread(direct_.get(), block, sectors * kSectorBytes, static_cast<off_t>(extent.first));
  if (count < 0) return std::nullopt;
  return std::cmp_greater_equal(count, extent.count) &&
         checksum(id, extent.first, {block, extent.count}) == extent.checksum;
}

// The mapping is never touched. Where any of this fails, a later read brings small pages.
void File::load_huge_page(std::uint64_t offset) const {
  void* mapped = mmap(nullptr, kHugePageBytes, PROT_READ, MAP_SHARED, file_.get(),
                      static_cast<off_t>(offset - (offset % kHugePageBytes)));
  if (mapped == MAP_FAILED) return;
  for (const int advice : {MADV_HUGEPAGE, MADV_RANDOM, kPopulateRead})
    madvise(mapped, kHugePageBytes, advice);
  munmap(mapped, kHugePageBytes);
}

void File::sync() const {
  if (fdatasync(file_.get()) != 0) fail("write " + path_);
}

File::Stamp File::stamp() const {
  struct stat status{};
  if (fstat(file_.get(), &status) != 0) fail("read " + path_);
  return {status.st_ino, static_cast<std::uint64_t>(status.st_size),
          (status.st_ctim.tv_sec * 1'000'000'000) + status.st_ctim.tv_nsec};
}

void File::forget_cached(const Extent& extent) const {
  posix_fadvise(file_.get(), static_cast<off_t>(extent.first), static_cast<off_t>(extent.count),
                POSIX_FADV_DONTNEED);
}

// The mapping is never touched, so it costs no page fault, and a cut file raises no signal.
std::size_t File::cached_bytes(std::uint64_t offset, std::size_t count) const {
  static const std::size_t page_bytes = sysconf(_SC_PAGESIZE);
  std::array<unsigned char, 4096> pages;
  const std::size_t lead = offset % page_bytes;
  const std::size_t span = std::min(lead + count, pages.size() * page_bytes);
  void* mapped = mmap(nullptr, span, PROT_NONE, MAP_SHARED, file_.get(), static_cast<off_t>(offset - lead));
  if (mapped == MAP_FAILED) return 0;
  const bool known = mincore(mapped, span, pages.data()) == 0;
  munmap(mapped, span);
  const std::span asked(pages.data(), known ? (span + page_bytes - 1) / page_bytes : 0);
  const std::size_t present =
      std::ranges::find_if(asked, [](auto flags) { return (flags & 1) == 0; }) - asked.begin();
  return present == 0 ? 0 : std::min(present * page_bytes, span) - lead;
}

std::size_t File::read(std::uint64_t offset, Buffer into) const {
  return std::max<ssize_t>(pread(file_.get(), into.data(), into.size(), static_cast<off_t>(offset)), 0);
}

std::size_t File::read(std::uint64_t offset, Pieces into) const {
  return std::max<ssize_t>(
      preadv(file_.get(), into.data(), static_cast<int>(into.size()), static_cast<off_t>(offset)), 0);
}

}  // namespace proxy::disk
