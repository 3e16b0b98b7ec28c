#pragma once

#include <memory>

#include "proxy/store/charge.hpp"
#include "proxy/common.hpp"

namespace proxy::store {

// Memory for a run of a body's bytes. One filler appends to it while others read what is there.
class Piece : Pinned {
 public:
  // With `recycled`, for bytes that only pass through: fresh memory would cost a fault for each page.
  Piece(std::size_t capacity, Charge charge, bool recycled = false);
  ~Piece();

  [[nodiscard]] char* data() const { return data_.get(); }
  [[nodiscard]] std::size_t capacity() const { return capacity_; }

 private:
  std::unique_ptr<char[]> data_;
  std::size_t capacity_;
  Charge charge_;
  bool recycled_;
};

}  // namespace proxy::store
