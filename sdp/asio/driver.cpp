#include "sdp/asio/driver.hpp"

#include <sys/eventfd.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

namespace sdp::asio {
namespace {
// How long we may keep the io_context's other handlers waiting.
constexpr auto kSlice = std::chrono::microseconds(500);
constexpr auto kFlushPatience = std::chrono::seconds(5);
}  // namespace

class Driver::Loop : public std::enable_shared_from_this<Loop>, Pinned {
 public:
  Loop(boost::asio::io_context& context, Options options)
      : io(context),
        engine(poller, std::move(options.settings), options.budget != nullptr ? *options.budget : unlimited_),
        tenant_(options.tenant),
        spin_(options.busy_poll),
        readiness_(context, poller.fd()),
        timer_(context),
        interruption_(options.owns_thread ? eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) : -1) {
    if (interruption_) poller.add(interruption_.get(), EPOLLIN | EPOLLET, on_interruption_);
  }

  ~Loop() {
    readiness_.release();
    for (const auto limit = Clock::now() + kFlushPatience;
         tenant_ == nullptr && !engine.confirm_flushed() && Clock::now() < limit;) {
      poller.run(1);
      engine.set_time(Clock::now());
      engine.turn();
    }
  }

  void schedule() {
    if (!std::exchange(scheduled_, true)) boost::asio::post(io, resume(&Loop::scheduled_));
  }

  void interrupt() const {
    if (interruption_) eventfd_write(interruption_.get(), 1);
  }

 private:
  Budget unlimited_;

 public:
  boost::asio::io_context& io;
  Poller poller;
  Engine engine;
  std::size_t operations = 0;

 private:
  // A handler that clears the flag which says that it is pending, then runs the loop.
  struct Resume {
    std::weak_ptr<Loop> weak;
    bool Loop::* pending;

    void operator()(const boost::system::error_code& error = {}) const {
      const auto loop = error ? nullptr : weak.lock();
      if (!loop) return;
      (*loop).*pending = false;
      loop->run();
    }
  };
  Resume resume(bool Loop::* pending) { return {weak_from_this(), pending}; }

  bool turn(TimePoint now) {
    engine.set_time(now);
    bool worked = poller.dispatch() > 0;
    worked |= engine.turn();
    if (tenant_ != nullptr) worked |= tenant_->run(now);
    engine.flush();
    return worked;
  }

  [[nodiscard]] TimePoint deadline() const {
    return std::min(engine.deadline(), tenant_ != nullptr ? tenant_->deadline() : kNever);
  }

  bool spins_after(bool worked, TimePoint turn_began) {
    if (worked && idle_since_ != kNever) spin_.on_wait(turn_began - idle_since_);
    idle_since_ = worked ? kNever : std::min(idle_since_, turn_began);
    return engine.has_links() && (worked ? Duration::zero() : turn_began - idle_since_) < spin_.allowance();
  }

  void run() {
    const TimePoint start = Clock::now();
    for (int timeout_ms = 0;;) {
      poller.collect(std::exchange(timeout_ms, 0));
      const TimePoint now = Clock::now();
      const bool worked = turn(now);
      const bool spinning = spins_after(worked, now);
      if (interruption_ ? std::exchange(interrupted_, false) : now - start >= kSlice) return schedule();
      if (deadline() <= now) continue;
      if (tenant_ != nullptr && tenant_->linger(worked)) {
        idle_since_ = kNever;  // It gathers its work in batches, which spinning would only break up.
        continue;
      }
      if (spinning || !engine.arm()) continue;
      if (worked && engine.has_links()) idle_since_ = Clock::now();
      if (!interruption_) return sleep();
      const auto left = std::chrono::ceil<std::chrono::milliseconds>(
          std::min<Duration>(deadline() - now, std::chrono::hours(1)));
      timeout_ms = static_cast<int>(std::max<long>(left.count(), 0));
    }
  }

  void sleep() {
    if (tenant_ == nullptr && operations == 0 && engine.confirm_flushed()) {
      readiness_.cancel();
      timer_.cancel();
      waiting_ = timing_ = false;
      return;
    }
    if (!std::exchange(waiting_, true)) readiness_.async_wait(readiness_.wait_read, resume(&Loop::waiting_));
    // A timer that is early only costs a turn, so it is set again only when it would be late.
    if (const TimePoint next = deadline(); next != kNever && (!timing_ || next < timer_.expiry())) {
      timing_ = true;
      timer_.expires_at(next);
      timer_.async_wait(resume(&Loop::timing_));
    }
  }

  Tenant* tenant_;
  SpinPolicy spin_;
  boost::asio::posix::stream_descriptor readiness_;
  boost::asio::steady_timer timer_;
  UniqueFd interruption_;
  Poller::Callback on_interruption_{[this] { interrupted_ = true; }};
  TimePoint idle_since_ = kNever;
  bool interrupted_ = false;
  bool scheduled_ = false;
  bool waiting_ = false;
  bool timing_ = false;
};

Driver::Driver(boost::asio::io_context& io) : Driver(io, Options{}) {}
Driver::Driver(boost::asio::io_context& io, Options options)
    : loop_(std::make_shared<Loop>(io, std::move(options))) {}
Driver::~Driver() = default;

boost::asio::io_context& Driver::context() { return loop_->io; }
Poller& Driver::poller() { return loop_->poller; }

Engine& Driver::engine() { return loop_->engine; }

void Driver::schedule() { loop_->schedule(); }
void Driver::interrupt() { loop_->interrupt(); }

void Driver::on_operation_started() {
  ++loop_->operations;
  schedule();
}

void Driver::on_operation_finished() {
  --loop_->operations;
  schedule();
}

}  // namespace sdp::asio
