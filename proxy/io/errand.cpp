#include "proxy/io/errand.hpp"

#include "proxy/io/notifier.hpp"

namespace proxy {
namespace {

class ErrandRunner final : public Errand {
 public:
  ErrandRunner(Loop& loop, Work work) : Errand(loop), work_(std::move(work)) {}
  ~ErrandRunner() override { cancel(); }
  void run(JobList& jobs) { launch(jobs, work_(*this)); }

 private:
  Work work_;
};

struct Errands {
  std::size_t running = 0;
  Notifier on_end;
};

Task<Done> run_counted(Job& job, const Work& work, Errands& errands) {
  co_await work(job);
  --errands.running;
  errands.on_end.notify();
  co_return Done{};
}

}  // namespace

void Mailbox::send(std::function<void()> begin) {
  const std::scoped_lock lock(mutex_);
  letters_.push_back(std::move(begin));
  if (letters_.size() > 1) return;
  loop_.post([this] {
    for (const auto& letter : take()) letter();
  });
}

std::vector<std::function<void()>> Mailbox::take() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(letters_, {});
}

void start_errand(Loop& loop, JobList& jobs, Work work) {
  (new ErrandRunner(loop, std::move(work)))->run(jobs);
}

Task<Done> see_through(Job& waiting, JobList& jobs, Work work, std::size_t count) {
  const auto errands = std::make_shared<Errands>();
  errands->running = count;
  const Work counted = [work = std::move(work), errands](Job& job) {
    return run_counted(job, work, *errands);
  };
  for (; count > 0; --count) start_errand(waiting.loop(), jobs, counted);
  Waiter waiter(waiting, errands->on_end);
  while (!waiter.holds([&errands] { return errands->running == 0; })) co_await waiting.wait(kNever);
  co_return Done{};
}

}  // namespace proxy
