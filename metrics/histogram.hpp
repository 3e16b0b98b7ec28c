#pragma once

#include <array>
#include <cstdint>

namespace metrics {

// Plain integers, for one thread. `Bounds` is an ascending array of upper bounds.
template <const auto& Bounds>
struct Histogram {
  std::array<std::uint64_t, Bounds.size() + 1> counts{};
  double sum = 0;

  void observe(double value) {
    std::size_t bucket = 0;
    while (bucket < Bounds.size() && value > Bounds[bucket]) ++bucket;
    ++counts[bucket];
    sum += value;
  }
};

inline constexpr std::array kSecondsBounds{0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025,
                                           0.05,   0.1,     0.25,   0.5,   1.0,    2.5,   10.0, 60.0};
inline constexpr std::array kBytesBounds{512.0,   1024.0,   4096.0,    16384.0,
                                         65536.0, 262144.0, 1048576.0, 4194304.0};
inline constexpr std::array kRingBounds{0.0, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0, 256.0};

}  // namespace metrics
