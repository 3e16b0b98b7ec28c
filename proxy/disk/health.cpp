#include "proxy/disk/health.hpp"

namespace proxy::disk {
namespace {
constexpr auto kRetryPeriod = std::chrono::seconds(3);
constexpr auto kLossLinePeriod = std::chrono::seconds(60);
}  // namespace

void Health::on_fault(Error error, const std::string& cause) {
  retry_at_ = Clock::now() + kRetryPeriod;
  if (!down_.exchange(true))
    log_("the disk cache stores nothing for now, and traffic passes through: " + cause);
  ++errors_.at(error);
}

void Health::on_loss(Error error, const std::string& cause) {
  std::atomic<TimePoint>& next_line = next_loss_lines_.at(error);
  TimePoint due = next_line;
  if (Clock::now() >= due && next_line.compare_exchange_strong(due, Clock::now() + kLossLinePeriod))
    log_("the disk cache has lost bytes, which will be fetched again: " + cause);
  ++errors_.at(error);
}

void Health::on_written() {
  if (down_ && may_write() && down_.exchange(false)) log_("the disk cache is storing again");
}

}  // namespace proxy::disk
