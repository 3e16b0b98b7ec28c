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
    set_deadline(deadline);
    return {{}, *this};
  }

  // Lets the others have a turn.
  Wait yield() {
    wake();
    return {{}, *this};
  }

  // Never write a conditional operator under co_await instead: GCC 12 evaluates both of its arms.
  Wait wait_unless(bool can_go_on, TimePoint deadline) { return can_go_on ? yield() : wait(deadline); }

  [[nodiscard]] bool expired(TimePoint deadline) const { return loop().now() >= deadline; }

  sdp::ListHook job_hook;

 protected:
  void start(Task task) {
    task_ = std::move(task);
    finish_if_done();
  }
  // A subclass calls this first in its destructor, while what the coroutine refers to still exists.
  void cancel() {
    waiting_ = nullptr;
    task_ = {};
    set_deadline(kNever);
  }
  // May destroy the job.
  virtual void on_done() = 0;

 private:
  void act() final {
    if (!waiting_) return;
    std::exchange(waiting_, nullptr).resume();
    finish_if_done();
  }

  void finish_if_done() {
    if (!task_.await_ready()) return;
    cancel();
    on_done();
  }

  Task task_;
  std::coroutine_handle<> waiting_;
};

// Lets another thread, or something that may outlive a job, wake it for as long as this object exists.
class Alarm : Pinned {
 public:
  struct Bell {
    Loop& loop;
    Actor* actor;  // Touched only on the loop's thread.

    void ring() const {
      if (actor != nullptr) actor->wake();
    }
  };

  explicit Alarm(Actor& actor) : actor_(actor) {}
  ~Alarm() {
    if (bell_) bell_->actor = nullptr;
  }

  const std::shared_ptr<Bell>& bell() {
    if (!bell_) bell_ = std::make_shared<Bell>(Bell{actor_.loop(), &actor_});
    return bell_;
  }

 private:
  Actor& actor_;
  std::shared_ptr<Bell> bell_;
};

}  // namespace proxy
