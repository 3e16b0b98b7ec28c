#include "sdp/local/segment.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <bit>

namespace sdp::local {
namespace {
constexpr int kSeals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;
constexpr std::size_t kRingBytesMin = 16384;
constexpr std::size_t kRingBytesMax = std::size_t{64} << 20;
static_assert(2 * sizeof(RingControl) <= Segment::kControlBytes);
}  // namespace

Segment::~Segment() {
  if (base_ != nullptr) munmap(base_, size_for(ring_bytes_));
}

UniqueFd Segment::create(std::size_t ring_bytes) {
  UniqueFd memfd(memfd_create("sdp-link", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  const bool made = memfd && ftruncate(memfd.get(), static_cast<off_t>(size_for(ring_bytes))) == 0 &&
                    fcntl(memfd.get(), F_ADD_SEALS, kSeals) == 0 && map(memfd.get());
  return made ? std::move(memfd) : UniqueFd{};
}

bool Segment::map(int memfd) {
  struct stat status{};
  const int seals = fcntl(memfd, F_GET_SEALS);
  if (seals < 0 || (seals & kSeals) != kSeals || fstat(memfd, &status) != 0) return false;
  const auto size = static_cast<std::size_t>(status.st_size);
  const std::size_t ring_bytes = (size - kControlBytes) / 2;
  if (!std::has_single_bit(ring_bytes) || ring_bytes < kRingBytesMin || ring_bytes > kRingBytesMax)
    return false;
  void* base = mmap(nullptr, size_for(ring_bytes), PROT_READ | PROT_WRITE, MAP_SHARED, memfd, 0);
  if (base == MAP_FAILED) return false;
  base_ = static_cast<char*>(base);
  ring_bytes_ = ring_bytes;

  return true;
}

RingControl& Segment::control(Direction direction) const {
  return reinterpret_cast<RingControl*>(base_)[direction];
}

Buffer Segment::ring(Direction direction) const {
  return {base_ + kControlBytes + (direction * ring_bytes_), ring_bytes_};
}

}  // namespace sdp::local
