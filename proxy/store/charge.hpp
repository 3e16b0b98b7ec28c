#pragma once

#include <utility>

#include "sdp/base/budget.hpp"

namespace proxy::store {

// Bytes already reserved from a budget, which go back when the memory that they stand for does.
class Charge {
 public:
  Charge() = default;
  Charge(sdp::Budget& budget, std::size_t bytes) : budget_(&budget), bytes_(bytes) {}
  Charge(Charge&& other) noexcept : budget_(std::exchange(other.budget_, nullptr)), bytes_(other.bytes_) {}
  Charge& operator=(Charge&& other) noexcept {
    std::swap(budget_, other.budget_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Charge() {
    if (budget_ != nullptr) budget_->release(bytes_);
  }

  // Both are of one budget.
  void absorb(Charge other) {
    if (!other) return;
    budget_ = std::exchange(other.budget_, nullptr);
    bytes_ += other.bytes_;
  }

  explicit operator bool() const { return budget_ != nullptr; }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

 private:
  sdp::Budget* budget_ = nullptr;
  std::size_t bytes_ = 0;
};

}  // namespace proxy::store
