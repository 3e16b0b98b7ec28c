// Threads that mix 1 MiB and 10-byte exchanges through a proxy, and check every byte.
//
//   mixer PROXY ORIGIN SECONDS BULK_THREADS SMALL_THREADS ABORT_PERCENT
//
// ORIGIN, which may end in a folder, serves /1m and /10, in which byte N is N modulo 251. Prints counts and
// the small exchanges' latency.
#include <netinet/tcp.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <iostream>
#include <mutex>
#include <random>
#include <thread>

#include "sdp/base/address.hpp"
#include "sdp/base/clock.hpp"
#include "sdp/base/unique_fd.hpp"

namespace {

using sdp::Clock;

struct Run {
  sdp::SocketAddress proxy;
  std::string origin;
  sdp::TimePoint end;
  unsigned abort_percent;
  std::string pattern;

  std::mutex mutex;
  std::vector<double> small_us;
  std::size_t bulk = 0;
  std::size_t aborted = 0;
  std::size_t failed = 0;
};

// Reads the body up to `stop_at`. False if anything is wrong.
bool exchange(const Run& run, int fd, bool bulk, std::size_t stop_at, std::string& buffer) {
  const std::string request =
      "GET http://" + run.origin + (bulk ? "/1m" : "/10") + " HTTP/1.1\r\nHost: origin\r\n\r\n";
  if (send(fd, request.data(), request.size(), MSG_NOSIGNAL) != std::ssize(request)) return false;
  std::optional<std::size_t> body_at;
  for (std::size_t size = 0; stop_at > 0;) {
    const ssize_t count = recv(fd, &buffer[size], buffer.size() - size, 0);
    if (count <= 0) return false;
    const std::string_view reply(buffer.data(), size += count);
    if (const auto blank = body_at ? std::string::npos : reply.find("\r\n\r\n"); blank != std::string::npos)
      body_at = blank + 4;
    if (body_at && size - *body_at >= stop_at)
      return reply.starts_with("HTTP/1.1 200") && run.pattern.starts_with(reply.substr(*body_at));
  }
  return true;
}

void work(Run& run, bool bulk, unsigned seed) {
  std::mt19937 random(seed);
  const std::size_t length = bulk ? run.pattern.size() : 10;
  std::string buffer(length + 4096, '\0');
  for (sdp::UniqueFd connection; Clock::now() < run.end;) {
    bool good = true;
    if (!connection) {
      connection = sdp::UniqueFd(socket(run.proxy.get()->sa_family, SOCK_STREAM, 0));
      good = connect(connection.get(), run.proxy.get(), run.proxy.length) == 0;
    }
    const bool abort = random() % 100 < run.abort_percent;
    const auto start = Clock::now();
    good = good &&
           exchange(run, connection.get(), bulk, abort ? random() % 2 * (random() % length) : length, buffer);
    const std::chrono::duration<double, std::micro> took = Clock::now() - start;
    const linger reset{1, 0};
    if (abort && random() % 2 == 0) setsockopt(connection.get(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    if (abort || !good) connection.reset();
    const std::scoped_lock lock(run.mutex);
    if (good && !abort && !bulk) run.small_us.push_back(took.count());
    if (!good || abort || bulk)
      ++(!good ? run.failed
               : (abort ? run.aborted : run.bulk));  // NOLINT(readability-avoid-nested-conditional-operator)
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 7)
    throw std::invalid_argument("usage: mixer PROXY ORIGIN SECONDS BULK_THREADS SMALL_THREADS ABORT_PERCENT");
  Run run{sdp::Address::parse(argv[1]).value_or(sdp::Address{}).to_socket(), argv[2],
          Clock::now() + std::chrono::seconds(std::stoi(argv[3])), static_cast<unsigned>(std::stoi(argv[6]))};
  while (run.pattern.size() < 1 << 20) run.pattern += static_cast<char>(run.pattern.size() % 251);
  {
    std::vector<std::jthread> threads;
    const int bulk_threads = std::stoi(argv[4]);
    const int all_threads = bulk_threads + std::stoi(argv[5]);
    threads.reserve(all_threads);
    for (int index = 0; index < all_threads; ++index)
      threads.emplace_back(work, std::ref(run), index < bulk_threads, index);
  }
  std::ranges::sort(run.small_us);
  std::cout << R"({"bulk": )" << run.bulk << R"(, "small": )" << run.small_us.size() << R"(, "aborted": )"
            << run.aborted << R"(, "failed": )" << run.failed << R"(, "small_p99_us": )"
            << (run.small_us.empty() ? 0 : run.small_us[run.small_us.size() * 99 / 100]) << "}\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
