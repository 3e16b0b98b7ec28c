// An actor that is a coroutine. It has one way to wait: until anything that it watches stirs, or a
// deadline passes. So each wait is a loop around its condition, and two directions need no second task.
#pragma once

#include "proxy/io/loop.hpp"
#include "proxy/io/task.hpp"

namespace proxy {

class Job : public Actor {
 public:
  using Actor::Actor;

  struct Wait : std::suspend_always {
    Job& job;
    void await_suspend(std::coroutine_handle<> waiting) const { job.waiting_ = waiting; }
  };

  Wait wait(TimePoint deadline) {
    set_deadline(std::min(deadline, check_at_));
    return {{}, *this};
  }

  // Lets the others have a turn.
  Wait yield() {
    wake();
    return {{}, *this};
  }

  // Never write a conditional operator under co_await instead: GCC 12 evaluates both of its arms.
  Wait wait_unless(bool can_go_on, TimePoint deadline) { return can_go_on ? yield() : wait(deadline); }

  Task<Done> sleep_until(TimePoint deadline) {
    while (!expired(deadline)) co_await wait(deadline);
    co_return Done{};
  }

  // Runs `task`, which must have only just been started, but ends it where it waits once `gives_up()` holds.
  // That is asked at each wake-up, and at least once a `period`.
  template <class T, class Condition>
  Task<std::optional<T>> unless(Task<T> task, Condition gives_up, Duration period) {
    while (!task.await_ready()) {
      const std::coroutine_handle<> within = std::exchange(waiting_, nullptr);
      if (gives_up()) co_return std::nullopt;
      co_await wait(std::min(deadline(), next_multiple(loop().now(), period)));
      within.resume();
    }
    co_return task.await_resume();
  }

  [[nodiscard]] bool expired(TimePoint deadline) const { return loop().now() >= deadline; }

  sdp::ListHook job_hook;
  bool awaits_reader = false;  // Of the body that it is moving. Only to be shown to an operator.

 protected:
  void start(Task<Done> task) {
    task_ = std::move(task);
    finish_if_done();
  }
  // A subclass calls this first in its destructor, while what the coroutine refers to still exists.
  void cancel() {
    waiting_ = nullptr;
    task_ = {};
    check_at_ = kNever;
    set_deadline(kNever);
  }
  // Asked at each wake-up. False ends the job wherever it waits, so no phase has to look out for that.
  virtual bool is_wanted() { return true; }
  // Brings a wake-up by then, if nothing else does.
  void check_at(TimePoint when) { check_at_ = when; }
  // May destroy the job.
  virtual void on_done() = 0;

 private:
  void act() final {
    if (!waiting_) return;
    if (expired(check_at_)) check_at_ = kNever;
    if (!is_wanted()) {
      cancel();
      return on_done();
    }
    std::exchange(waiting_, nullptr).resume();
    finish_if_done();
  }

  void finish_if_done() {
    if (!task_.await_ready()) return;
    cancel();
    on_done();
  }

  Task<Done> task_;
  TimePoint check_at_ = kNever;
  std::coroutine_handle<> waiting_;
};

// Running jobs, each of which owns itself.
using JobList = sdp::List<Job, &Job::job_hook>;

}  // namespace proxy
