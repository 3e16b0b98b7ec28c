#pragma once

#include <atomic>
#include <cstdint>

namespace proxy {

// What all of this process's downloads take from origins. One that speeds up by slowing the others has gained
// nothing.
struct Uplink {
  std::atomic<std::uint64_t> bytes{0};
  std::atomic<std::size_t> connections{0};
};

}  // namespace proxy
