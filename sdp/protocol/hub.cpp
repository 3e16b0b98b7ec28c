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
  while (Stream* stream = ready.dequeue()) {
    const unsigned events = std::exchange(stream->events_, 0);
    // The line must move on even if this one writes nothing.
    if (stream->called_ && stream->link_ != nullptr) stream->link_->mark_dirty();
    if (stream->observer_ != nullptr) stream->observer_->on_stream_events(events);
  }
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
  for (Link& link : links) {
    link.for_each_stream([](Stream& stream) {
      stream.set_depth(stream.depth_);
      stream.credits_.on_room_changed();
      stream.send_later();
    });
  }
  wake_by(now);
}

}  // namespace sdp
