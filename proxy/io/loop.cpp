#include "proxy/io/loop.hpp"

#include <sys/prctl.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <thread>

namespace proxy {
namespace {
// Deadlines are found by a sweep over all who have one, so those close together share a sweep.
constexpr auto kSweepSpacing = std::chrono::milliseconds(25);
// Replies leave in batches, but not so large that the client idles while we work.
constexpr int kActorsForEachFlush = 64;
}  // namespace

Loop::Loop(sdp::Settings settings, sdp::Budget& budget, Duration busy_poll, bool owns_thread)
    : io_(std::make_unique<boost::asio::io_context>(1)),
      driver_(*io_, {std::move(settings), &budget, busy_poll, this, owns_thread}),
      poller_(driver_.poller()),
      engine_(driver_.engine()),
      budget_(budget),
      scratch_(2 * kScratchBytes) {}

Loop::~Loop() = default;

void Loop::run() {
  prctl(PR_SET_TIMERSLACK, 1000UL);  // Nanoseconds. The default would double a pause.
  driver_.schedule();
  io_->run();
}

void Loop::stop() {
  io_->stop();
  driver_.interrupt();
}

void Loop::post(std::function<void()> function) {
  boost::asio::post(*io_, [this, function = std::move(function)] {
    engine_.set_time(Clock::now());
    function();
    driver_.schedule();
  });
  driver_.interrupt();
}

std::int64_t Loop::unix_ms() const {
  if (now() - calendar_read_at_ > std::chrono::seconds(1)) {
    calendar_read_at_ = now();
    calendar_offset_ = std::chrono::system_clock::now().time_since_epoch() - Clock::now().time_since_epoch();
  }
  return std::chrono::duration_cast<std::chrono::milliseconds>(now().time_since_epoch() + calendar_offset_)
      .count();
}

bool Loop::run(TimePoint now) {
  if (now >= next_sweep_) sweep();
  if (ready_.empty()) return false;
  // Those woken meanwhile wait for the next turn, so that a busy transfer cannot keep new requests out.
  decltype(ready_) batch;
  batch.swap(ready_);
  for (int count = 1; Actor* actor = batch.dequeue(); ++count) {
    actor->act();
    if (count % kActorsForEachFlush == 0) engine_.flush();
  }
  return true;
}

bool Loop::linger(bool worked) {
  if (std::exchange(paused_, false)) {
    coalescer_.on_pause_ended(worked);
    return worked;
  }
  const Duration pause = coalescer_.next_pause(now());
  if (pause == Duration::zero()) return false;
  paused_ = !worked;
  if (paused_) std::this_thread::sleep_for(pause);
  return true;
}

void Loop::sweep() {
  next_sweep_ = kNever;
  for (auto at = timed_.begin(); at != timed_.end();) {
    Actor& actor = *at++;
    if (actor.deadline_ <= now()) actor.wake();
    if (actor.deadline_ <= now() || actor.deadline_ == kNever) {
      actor.timed_hook_.unlink();
    } else {
      next_sweep_ = std::min(next_sweep_, actor.deadline_);
    }
  }
  next_sweep_ = std::max(next_sweep_, now() + kSweepSpacing);
}

}  // namespace proxy
