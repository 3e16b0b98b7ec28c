#include "proxy/cluster/clear_frame.hpp"

#include <boost/endian/arithmetic.hpp>

#include "proxy/disk/record.hpp"

namespace proxy::cluster {

using Checksum = boost::endian::little_uint64_t;

std::string ClearFrame::checksums_of(Bytes payload) {
  std::string checksums;
  for (std::size_t first = 0; first < payload.size(); first += kRunBytes) {
    const Checksum sum = disk::checksum(0, 0, payload.substr(first, kRunBytes));
    checksums.append(reinterpret_cast<const char*>(&sum), sizeof sum);
  }
  return checksums;
}

std::size_t ClearFrame::checksum_bytes(std::size_t payload_bytes) {
  return (payload_bytes + kRunBytes - 1) / kRunBytes * sizeof(Checksum);
}

void ClearFrame::begin(std::size_t size, std::string checksums) {
  unchecked_ = size;
  checksums_ = std::move(checksums);
}

void ClearFrame::set_aside() {
  if (aside_.size() < run_bytes()) aside_.resize(run_bytes());
  if (arrived_.data() == aside_.data()) return;
  std::ranges::copy(arrived_, aside_.begin());
  set_aside_bytes_ += arrived_.size();
  arrived_ = {aside_.data(), arrived_.size()};
  keeper_.reset();
}

Bytes ClearFrame::complete_run() {
  const Buffer run(arrived_.data(), run_bytes());
  arrived_ = run.first(arrived_.size() + link_(run.subspan(arrived_.size())));
  if (arrived_.size() < run.size()) return {};
  arrived_ = {};
  keeper_.reset();
  const Bytes whole(run.data(), run.size());
  is_damaged_ = !checksums_.starts_with(checksums_of(whole));
  checksums_.erase(0, sizeof(Checksum));
  unchecked_ = is_damaged_ ? 0 : unchecked_ - whole.size();
  return is_damaged_ ? Bytes{} : whole;
}

Bytes ClearFrame::peek() {
  if (!ready_.empty() || is_over()) return ready_;
  set_aside();
  ready_ = complete_run();
  set_aside_bytes_ += ready_.size();
  return ready_;
}

std::size_t ClearFrame::read(Buffer into, const std::shared_ptr<const void>& keeper) {
  const bool goes_straight = ready_.empty() && !is_over() && into.size() >= run_bytes() &&
                             (arrived_.empty() || arrived_.data() == into.data());
  if (!goes_straight) {
    const std::size_t count = peek().copy(into.data(), into.size());
    consume(count);
    return count;
  }
  arrived_ = into.first(arrived_.size());
  keeper_ = keeper;
  const std::size_t count = complete_run().size();
  if (!keeper && !arrived_.empty()) set_aside();
  return count;
}

}  // namespace proxy::cluster
