// One thread's event loop: an io_context, the SDP engine in it, and the things that wait on them.
#pragma once

#include <boost/intrusive/set_hook.hpp>
#include <ctime>
#include <functional>
#include <memory>

#include "proxy/common.hpp"
#include "proxy/io/coalescer.hpp"
#include "proxy/io/pipe.hpp"
#include "sdp/asio/driver.hpp"

namespace proxy {

class Loop;

// Something that the loop runs when it is woken or its deadline passes. Waking is cheap and may be spurious.
class Actor : Pinned {
 public:
  explicit Actor(Loop& loop) : loop_(loop) {}
  virtual ~Actor() = default;

  void wake();
  // Putting it off only stores the time, so each request may do that.
  void set_deadline(TimePoint deadline);
  [[nodiscard]] Loop& loop() const { return loop_; }

  bool moves_bulk = false;  // It then has its turns after the others, and only a few between two polls.

 protected:
  virtual void act() = 0;
  [[nodiscard]] TimePoint deadline() const { return deadline_; }

  bool goes_first_ = false;

 private:
  friend class Loop;
  Loop& loop_;
  TimePoint deadline_ = kNever;
  TimePoint filed_at_ = kNever;  // Its place among the loop's timers; never after its deadline.
  sdp::ListHook ready_hook_;
  boost::intrusive::set_member_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>,
                                    boost::intrusive::optimize_size<true>>
      timer_hook_;
};

// Each deadline costs a wake-up, so frequent ones should coincide.
inline TimePoint next_multiple(TimePoint after, Duration period) {
  return TimePoint((after.time_since_epoch() / period + 1) * period);
}

class Loop final : sdp::asio::Driver::Tenant, Pinned {
 public:
  static constexpr std::size_t kScratchBytes = std::size_t{64} * 1024;

  // With `owns_thread`, context() takes no work but what post() gives it.
  Loop(sdp::Settings settings, sdp::Budget& budget, Duration busy_poll = {}, bool owns_thread = false);
  ~Loop();

  void run();
  [[nodiscard]] bool is_this_threads() const;
  // These two may be called from any thread.
  void stop();
  void post(std::function<void()> function);

  boost::asio::io_context& context() { return *io_; }
  sdp::Poller& poller() { return poller_; }
  sdp::Engine& engine() { return engine_; }
  sdp::Budget& budget() { return budget_; }
  PipePool& pipes() { return pipes_; }
  Coalescer& coalescer() { return coalescer_; }
  // As of the start of this turn.
  [[nodiscard]] TimePoint now() const { return engine_.now(); }
  [[nodiscard]] std::int64_t unix_ms() const;
  [[nodiscard]] std::time_t unix_seconds() const { return unix_ms() / 1000; }
  // Borrowed between two waits, never across one: the first for bytes read, the second for bytes decoded.
  Buffer scratch() { return {scratch_.data(), kScratchBytes}; }
  Buffer decode_scratch() { return {scratch_.data() + kScratchBytes, kScratchBytes}; }

 private:
  friend class Actor;
  bool run(TimePoint now) override;
  [[nodiscard]] TimePoint deadline() const override { return is_anyone_ready() ? TimePoint{} : next_sweep_; }
  [[nodiscard]] bool is_anyone_ready() const {
    return !ready_.empty() || !ready_first_.empty() || !ready_for_bulk_.empty();
  }
  bool linger(bool worked) override;
  class Timers;
  void file(Actor& actor);
  void sweep();

  std::unique_ptr<boost::asio::io_context> io_;
  sdp::asio::Driver driver_;
  sdp::Poller& poller_;
  sdp::Engine& engine_;
  sdp::Budget& budget_;
  PipePool pipes_;
  Coalescer coalescer_;
  bool paused_ = false;
  sdp::List<Actor, &Actor::ready_hook_> ready_;
  decltype(ready_) ready_first_;
  decltype(ready_) ready_for_bulk_;
  std::unique_ptr<Timers> timers_;
  TimePoint next_sweep_ = kNever;
  mutable TimePoint calendar_read_at_;
  mutable Duration calendar_offset_{};
  std::vector<char> scratch_;
};

inline void Actor::wake() {
  (moves_bulk ? loop_.ready_for_bulk_ : goes_first_ ? loop_.ready_first_ : loop_.ready_).enqueue(*this);
}

inline void Actor::set_deadline(TimePoint deadline) {
  deadline_ = deadline;
  if (deadline < filed_at_) loop_.file(*this);
}

// An actor that calls a function.
class DeferredCall final : public Actor {
 public:
  DeferredCall(Loop& loop, std::function<void()> function) : Actor(loop), function_(std::move(function)) {}
  // For a channel on top of another. Whom it wakes then acts in the same turn, while the input is still in
  // the fabric's buffers. It must not wake itself.
  static DeferredCall passing_on_events(Loop& loop, std::function<void()> function) {
    return {loop, std::move(function), true};
  }
  void run_by(TimePoint when) { set_deadline(std::min(when, deadline())); }

 private:
  DeferredCall(Loop& loop, std::function<void()> function, bool goes_first)
      : DeferredCall(loop, std::move(function)) {
    goes_first_ = goes_first;
  }
  void act() override {
    set_deadline(kNever);
    function_();
  }
  std::function<void()> function_;
};

}  // namespace proxy
