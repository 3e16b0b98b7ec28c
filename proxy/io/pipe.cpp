#include "proxy/io/pipe.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>

namespace proxy {

std::optional<Pipe> PipePool::take() {
  if (!free_.empty()) {
    Pipe pipe = std::move(free_.back());
    free_.pop_back();
    return pipe;
  }
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_NONBLOCK | O_CLOEXEC) != 0) return std::nullopt;
  fcntl(ends[0], F_SETPIPE_SZ, static_cast<int>(Pipe::kBytes));  // A smaller pipe only takes more calls.
  return Pipe{sdp::UniqueFd(ends[0]), sdp::UniqueFd(ends[1])};
}

void PipePool::give(Pipe pipe) {
  constexpr std::size_t kKeptMax = 16;
  if (free_.size() < kKeptMax) free_.push_back(std::move(pipe));
}

}  // namespace proxy
