#include "proxy/io/loop.hpp"

#include <sys/prctl.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/intrusive/set.hpp>
#include <thread>

namespace proxy {
namespace {
// So many timers in one turn, since a million connections may fall idle together.
constexpr int kTimersAtOnce = 256;
// Deadlines close together share a wake-up.
constexpr auto kSweepSpacing = std::chrono::milliseconds(25);
// Replies leave in batches, but not so large that the client idles while we work.
constexpr int kActorsForEachFlush = 64;
constexpr auto kBulkTurn = std::chrono::microseconds(200);
thread_local const Loop* running = nullptr;
}  // namespace

class Loop::Timers {
  struct Earlier {
    bool operator()(const Actor& left, const Actor& right) const { return left.filed_at_ < right.filed_at_; }
  };

 public:
  boost::intrusive::multiset<
      Actor, boost::intrusive::member_hook<Actor, decltype(Actor::timer_hook_), &Actor::timer_hook_>,
      boost::intrusive::compare<Earlier>, boost::intrusive::constant_time_size<false>>
      actors;
};

Loop::Loop(sdp::Settings settings, sdp::Budget& budget, Duration busy_poll, bool owns_thread)
    : io_(std::make_unique<boost::asio::io_context>(1)),
      driver_(*io_, {std::move(settings), &budget, busy_poll, this, owns_thread}),
      poller_(driver_.poller()),
      engine_(driver_.engine()),
      budget_(budget),
      timers_(std::make_unique<Timers>()),
      scratch_(2 * kScratchBytes) {}

Loop::~Loop() = default;

void Loop::run() {
  prctl(PR_SET_TIMERSLACK, 1000UL);  // Nanoseconds. The default would double a pause.
  driver_.schedule();
  running = this;
  io_->run();
  running = nullptr;
}

bool Loop::is_this_threads() const { return running == this; }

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
  if (!is_anyone_ready()) return false;
  while (Actor* actor = ready_first_.dequeue()) actor->act();
  // Those woken meanwhile wait for the next turn, so that a busy transfer cannot keep new requests out.
  decltype(ready_) batch;
  batch.swap(ready_);
  for (int count = 1; Actor* actor = batch.dequeue(); ++count) {
    actor->act();
    if (count % kActorsForEachFlush == 0) engine_.flush();
  }
  if (ready_for_bulk_.empty()) return true;
  engine_.flush();
  batch.swap(ready_for_bulk_);
  for (const TimePoint until = Clock::now() + kBulkTurn; Actor* actor = batch.dequeue();) {
    actor->act();
    if (Clock::now() >= until) break;
  }
  // Those that have had no turn stay in front.
  while (Actor* actor = ready_for_bulk_.dequeue()) batch.enqueue(*actor);
  batch.swap(ready_for_bulk_);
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

void Loop::file(Actor& actor) {
  actor.timer_hook_.unlink();
  actor.filed_at_ = actor.deadline_;
  timers_->actors.insert(timers_->actors.end(), actor);
  next_sweep_ = std::min(next_sweep_, actor.deadline_);
}

void Loop::sweep() {
  auto& actors = timers_->actors;
  for (int count = 0; !actors.empty(); ++count) {
    Actor& first = *actors.begin();
    if (first.filed_at_ > now() && (first.filed_at_ == first.deadline_ || count >= kTimersAtOnce)) {
      next_sweep_ = std::max(first.filed_at_, now() + kSweepSpacing);
      return;
    }
    if (count >= kTimersAtOnce) return;  // The next turn goes on.
    first.timer_hook_.unlink();
    first.filed_at_ = kNever;
    first.deadline_ <= now() ? first.wake() : first.set_deadline(first.deadline_);
  }
  next_sweep_ = kNever;
}

}  // namespace proxy
