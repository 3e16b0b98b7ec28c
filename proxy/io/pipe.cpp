#include "proxy/io/pipe.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>

namespace proxy {

void Pipe::resize(std::size_t bytes) const { fcntl(read_end.get(), F_SETPIPE_SZ, static_cast<int>(bytes)); }

std::optional<Pipe> PipePool::take() {
  if (!free_.empty()) {
    Pipe pipe = std::move(free_.back());
    free_.pop_back();
    return pipe;
  }
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_NONBLOCK | O_CLOEXEC) != 0) return std::nullopt;
  Pipe pipe{sdp::UniqueFd(ends[0]), sdp::UniqueFd(ends[1])};
  pipe.resize(Pipe::kBytes);
  return pipe;
}

void PipePool::give(Pipe pipe) {
  constexpr std::size_t kKeptMax = 16;
  if (free_.size() < kKeptMax) free_.push_back(std::move(pipe));
}

}  // namespace proxy
