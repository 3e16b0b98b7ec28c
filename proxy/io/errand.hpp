// Jobs that belong to no client.
#pragma once

#include <functional>
#include <mutex>
#include <vector>

#include "proxy/io/job.hpp"

namespace proxy {

// It owns itself.
class Errand : public Job {
 protected:
  using Job::Job;

  // May destroy it.
  void launch(JobList& jobs, Task<Done> task) {
    jobs.push_back(*this);
    wake();  // So that is_wanted() begins to watch.
    start(std::move(task));
  }

 private:
  void on_done() final { delete this; }
};

// Errands that other threads have made for a worker, until it begins them.
class Mailbox : Pinned {
 public:
  explicit Mailbox(Loop& loop) : loop_(loop) {}
  void send(std::function<void()> begin);
  // Before any worker is destroyed.
  void clear() { take(); }

 private:
  std::vector<std::function<void()>> take();

  Loop& loop_;
  std::mutex mutex_;
  std::vector<std::function<void()>> letters_;
};

using Work = std::function<Task<Done>(Job&)>;

void start_errand(Loop& loop, JobList& jobs, Work work);
// Waits for `count` errands, which go on even if the job that waits is ended.
Task<Done> see_through(Job& waiting, JobList& jobs, Work work, std::size_t count = 1);

}  // namespace proxy
