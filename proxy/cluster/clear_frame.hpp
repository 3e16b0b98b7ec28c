// The receiver's side of a frame that crosses unencrypted. It gives out nothing until that has matched its
// checksum, and yet, where it can, copies each byte only once. It does no I/O.
#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "proxy/common.hpp"

namespace proxy::cluster {

class ClearFrame {
 public:
  static constexpr std::size_t kBytesMax = std::size_t{1} << 20;
  // Each run has a checksum. It is the most that must be set aside.
  static constexpr std::size_t kRunBytes = std::size_t{128} * 1024;
  static std::string checksums_of(Bytes payload);
  static std::size_t checksum_bytes(std::size_t payload_bytes);

  // Copies what has arrived, and returns how much.
  using Link = std::function<std::size_t(Buffer)>;
  explicit ClearFrame(Link link) : link_(std::move(link)) {}

  void begin(std::size_t size, std::string checksums);
  [[nodiscard]] bool is_over() const { return unchecked_ == 0 && ready_.empty(); }
  [[nodiscard]] bool has_ready() const { return !ready_.empty(); }
  [[nodiscard]] bool is_damaged() const { return is_damaged_; }

  Bytes peek();
  void consume(std::size_t count) { ready_.remove_prefix(count); }
  // With a `keeper` of `into`, the start of a run may be left there, after the bytes that are counted.
  std::size_t read(Buffer into, const std::shared_ptr<const void>& keeper);
  // Bytes that had to be set aside, since the last call.
  std::size_t take_set_aside() { return std::exchange(set_aside_bytes_, 0); }

 private:
  [[nodiscard]] std::size_t run_bytes() const { return std::min(unchecked_, kRunBytes); }
  void set_aside();
  // Empty until it is whole and has matched.
  Bytes complete_run();

  Link link_;
  std::string checksums_;
  std::size_t unchecked_ = 0;
  Buffer arrived_;  // Of the run under way.
  std::shared_ptr<const void> keeper_;
  std::string aside_;
  Bytes ready_;  // Checked, and in `aside_`.
  std::size_t set_aside_bytes_ = 0;
  bool is_damaged_ = false;
};

}  // namespace proxy::cluster
