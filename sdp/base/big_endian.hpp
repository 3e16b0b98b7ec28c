#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace sdp {

// An unsigned number in network byte order and with no alignment, for structs that mirror the wire.
template <class Number>
class BigEndian {
 public:
  BigEndian() = default;
  // Implicit both ways, so that a field reads as the number that it is.
  constexpr BigEndian(Number number) : bytes_(std::bit_cast<Storage>(swapped(number))) {}
  constexpr operator Number() const { return value(); }
  [[nodiscard]] constexpr Number value() const { return swapped(std::bit_cast<Number>(bytes_)); }

  BigEndian& operator+=(Number more) { return *this = static_cast<Number>(value() + more); }
  BigEndian& operator-=(Number less) { return *this = static_cast<Number>(value() - less); }
  BigEndian& operator|=(Number bits) { return *this = static_cast<Number>(value() | bits); }

 private:
  using Storage = std::array<std::uint8_t, sizeof(Number)>;

  static constexpr Number swapped(Number number) {
    if constexpr (std::endian::native == std::endian::big) return number;
    return static_cast<Number>(__builtin_bswap64(number) >> (64 - (8 * sizeof number)));
  }

  Storage bytes_;
};

}  // namespace sdp
