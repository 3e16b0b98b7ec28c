#include "proxy/log/access_log.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstring>
#include <mutex>
#include <thread>

#include "sdp/base/unique_fd.hpp"

namespace proxy::log {
namespace {
constexpr std::size_t kQueuedBytesMax = std::size_t{4} << 20;
}

struct AccessLog::Queue {
  std::mutex mutex;
  std::condition_variable changed;
  std::shared_ptr<sdp::UniqueFd> file;
  std::string lines;
  std::atomic<std::uint64_t> dropped{0};
  std::thread writer;
  bool stopping = false;
  bool stopped = false;
  bool torn = false;  // The last write ended in the middle of a line.

  void drop(Bytes text) { dropped += std::ranges::count(text, '\n'); }

  bool is_current(const std::shared_ptr<sdp::UniqueFd>& candidate) {
    const std::scoped_lock lock(mutex);
    return file == candidate && !stopping;
  }

  void write_out(const std::shared_ptr<sdp::UniqueFd>& to, Bytes text) {
    if (to && torn) torn = write(to->get(), "\n", 1) != 1;
    while (to && !text.empty()) {
      const ssize_t count = write(to->get(), text.data(), text.size());
      if (count > 0) {
        torn = text[count - 1] != '\n';
        text.remove_prefix(count);
        continue;
      }
      if (errno != EAGAIN || !is_current(to)) break;
      pollfd room{to->get(), POLLOUT, 0};
      poll(&room, 1, 200);
    }
    drop(text);
  }

  void run() {
    std::string batch;
    for (std::unique_lock lock(mutex); !stopped; batch.clear()) {
      changed.wait(lock, [this] { return stopping || !lines.empty(); });
      batch.swap(lines);
      const auto to = file;
      lock.unlock();
      write_out(to, batch);
      lock.lock();
      stopped = stopping && lines.empty();
    }
    changed.notify_all();
  }
};

AccessLog::AccessLog() : queue_(std::make_shared<Queue>()) {
  queue_->writer = std::thread([queue = queue_] { queue->run(); });
}

AccessLog::~AccessLog() {
  std::unique_lock lock(queue_->mutex);
  queue_->stopping = true;
  queue_->changed.notify_all();
  const bool stopped =
      queue_->changed.wait_for(lock, std::chrono::seconds(1), [this] { return queue_->stopped; });
  lock.unlock();
  stopped ? queue_->writer.join() : queue_->writer.detach();
}

void AccessLog::open(const std::string& destination) {
  std::shared_ptr<sdp::UniqueFd> file;
  if (!destination.empty()) {
    // Without O_NONBLOCK, opening a pipe that nobody reads would hang a reload.
    file = std::make_shared<sdp::UniqueFd>(
        destination == "stdout"
            ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
            : ::open(destination.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0640));
    if (!*file)
      throw std::runtime_error("log.access: cannot open " + destination + ": " + std::strerror(errno));
  }
  const std::scoped_lock lock(queue_->mutex);
  queue_->file = std::move(file);
}

void AccessLog::submit(Bytes lines) {
  const std::scoped_lock lock(queue_->mutex);
  if (queue_->lines.size() + lines.size() > kQueuedBytesMax) return queue_->drop(lines);
  queue_->lines += lines;
  queue_->changed.notify_all();
}

std::uint64_t AccessLog::dropped_lines() const { return queue_->dropped; }

}  // namespace proxy::log
