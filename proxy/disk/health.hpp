// Whether the disk is worth writing to. It says so in the log once for each change.
#pragma once

#include <atomic>
#include <functional>

#include "proxy/common.hpp"

namespace proxy::disk {

class Health : Pinned {
 public:
  using Log = std::function<void(const std::string&)>;
  enum Error : std::uint8_t { Write, Read, Damage, Index };
  static constexpr std::array<Bytes, 4> kErrorNames{"write", "read", "damage", "index"};

  explicit Health(Log log) : log_(std::move(log)) {}

  // Nothing more is written for a while.
  void on_fault(Error error, const std::string& cause);
  // Bytes were lost, which says nothing against writing others.
  void on_loss(Error error, const std::string& cause);
  void on_written();
  [[nodiscard]] bool may_write() const { return Clock::now() >= retry_at_.load(); }
  [[nodiscard]] bool is_up() const { return !down_; }
  [[nodiscard]] std::uint64_t errors(std::size_t error) const { return errors_.at(error); }

 private:
  Log log_;
  std::atomic<bool> down_{false};
  std::atomic<TimePoint> retry_at_{};
  // For each kind, so that one bad record does not hide the loss of the whole index.
  std::array<std::atomic<TimePoint>, kErrorNames.size()> next_loss_lines_{};
  std::array<std::atomic<std::uint64_t>, kErrorNames.size()> errors_{};
};

}  // namespace proxy::disk
