#pragma once

#include <optional>
#include <vector>

#include "sdp/base/unique_fd.hpp"

namespace proxy {

// A kernel pipe, through which splice() moves bytes between two sockets without copying them.
struct Pipe {
  static constexpr std::size_t kBytes = std::size_t{256} * 1024;

  // May fail, which only means more calls.
  void resize(std::size_t bytes) const;

  sdp::UniqueFd read_end;
  sdp::UniqueFd write_end;
};

class PipePool {
 public:
  std::optional<Pipe> take();
  // The pipe must be empty.
  void give(Pipe pipe);

 private:
  std::vector<Pipe> free_;
};

}  // namespace proxy
