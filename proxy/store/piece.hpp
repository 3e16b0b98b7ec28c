#pragma once

#include <memory>

#include "proxy/common.hpp"
#include "proxy/store/charge.hpp"

namespace proxy::store {

// Memory for a run of a body's bytes. One filler appends to it while others read what is there.
class Piece : Pinned {
 public:
  Piece(std::size_t capacity, Charge charge)
      : owned_(std::make_unique_for_overwrite<char[]>(capacity)),
        data_(owned_.get()),
        capacity_(capacity),
        charge_(std::move(charge)) {}
  // Of memory that is another's.
  Piece(char* data, std::size_t capacity) : data_(data), capacity_(capacity) {}

  [[nodiscard]] char* data() const { return data_; }
  [[nodiscard]] std::size_t capacity() const { return capacity_; }

 private:
  std::unique_ptr<char[]> owned_;
  char* data_;
  std::size_t capacity_;
  Charge charge_;
};

}  // namespace proxy::store
