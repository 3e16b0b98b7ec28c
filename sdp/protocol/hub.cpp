#include "sdp/protocol/hub.hpp"

#include <cerrno>

namespace sdp {
namespace {
// A ring halves when this long passes without half of it being read.
constexpr auto kShrinkPeriod = std::chrono::milliseconds(250);
// A tick visits every link, so deadlines close together share one.
constexpr auto kTickSpacing = std::chrono::milliseconds(10);
}  // namespace

void Hub::close_links() {
  settle();
  for (Link& link : links) link.dialer = nullptr;
  for (Link& link : links) link.close(ECONNABORTED);
  while (const Link* link = links.dequeue()) delete link;
}

bool Hub::dispatch() {
  if (ready.empty()) return false;
  while (Stream* stream = ready.dequeue()) stream->deliver_events();
  return true;
}

void Hub::flush() {
  while (Link* link = dirty.dequeue()) link->flush();
}

void Hub::watch_grown(Stream& stream) {
  grown_.enqueue(stream);
  if (next_shrink_ == kNever) next_shrink_ = now + kShrinkPeriod;
  wake_by(next_shrink_);
}

void Hub::tick() {
  deadline = kNever;
  if (now >= next_shrink_) {
    for (auto at = grown_.begin(); at != grown_.end();) (at++)->shrink_if_slow();
    next_shrink_ = grown_.empty() ? kNever : now + kShrinkPeriod;
  }
  wake_by(next_shrink_);
  for (auto at = links.begin(); at != links.end();) {
    Link& link = *at++;
    wake_by(link.tick());
    if (link.done()) delete &link;
  }
  deadline = std::max(deadline, now + kTickSpacing);
}

void Hub::retune() {
  for (Link& link : links) link.retune();
  wake_by(now);
}

}  // namespace sdp
