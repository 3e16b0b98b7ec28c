#include "proxy/io/offload.hpp"

#include <sys/resource.h>

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>

#include "proxy/io/notifier.hpp"

namespace proxy {

Offload::Offload(unsigned threads, Priority priority) : thread_count_(threads), priority_(priority) {}
Offload::~Offload() { stop(); }

void Offload::stop() {
  if (!threads_) return;
  threads_->stop();
  threads_->join();
}

void Offload::post(std::function<void()> work) {
  std::call_once(started_, [this] { threads_ = std::make_unique<boost::asio::thread_pool>(thread_count_); });
  boost::asio::post(*threads_, std::move(work));
}

Task<bool> Offload::run(Job& job, TimePoint deadline, std::function<void()> work) {
  constexpr int kLowNiceness = 10;
  struct Step {
    std::function<void()> work;
    std::atomic<bool> done{false};
    Notifier on_done;
  };
  const auto step = std::make_shared<Step>();
  step->work = std::move(work);
  post([unless_abandoned = std::weak_ptr(step), priority = priority_] {
    const auto wanted = unless_abandoned.lock();
    if (!wanted) return;
    if (priority == Priority::Low) setpriority(PRIO_PROCESS, 0, kLowNiceness);  // On Linux, of this thread.
    std::exchange(wanted->work, nullptr)();
    wanted->done = true;
    wanted->on_done.notify();
  });
  Waiter waiter(job, step->on_done);
  while (!waiter.holds([&step] { return step->done.load(); })) {
    if (job.expired(deadline)) co_return false;
    co_await job.wait(deadline);
  }
  co_return true;
}

}  // namespace proxy
