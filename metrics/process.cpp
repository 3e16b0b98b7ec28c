// The usual process_* series, which prometheus-cpp does not supply.
#include <sys/resource.h>
#include <unistd.h>

#include <ctime>
#include <filesystem>
#include <fstream>

#include "metrics/scrape.hpp"

namespace metrics {
namespace {
const std::time_t start_time = std::time(nullptr);
}

void Scrape::add_process() {
  timespec cpu{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu);
  add(kProcessCpu, {}, static_cast<double>(cpu.tv_sec) + (static_cast<double>(cpu.tv_nsec) / 1e9));
  add(kProcessStart, {}, start_time);

  long mapped = 0;
  long resident = 0;
  if (std::ifstream("/proc/self/statm") >> mapped >> resident) {
    add(kProcessVirtual, {}, mapped * sysconf(_SC_PAGESIZE));
    add(kProcessResident, {}, resident * sysconf(_SC_PAGESIZE));
  }

  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  add(kProcessMaxFds, {}, limit.rlim_cur);
  std::error_code error;
  const std::filesystem::directory_iterator descriptors("/proc/self/fd", error);
  // One of them is the listing's own. With none left to list them, all are in use.
  add(kProcessOpenFds, {}, error ? static_cast<long>(limit.rlim_cur) : std::distance(descriptors, {}) - 1);
}

}  // namespace metrics
