#include "sdp/base/limits.hpp"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

namespace sdp {
namespace {

// Our cgroup (version 2) and its ancestors: a limit on any of them binds us.
std::vector<std::filesystem::path> cgroup_folders() {
  std::vector<std::filesystem::path> folders{"/sys/fs/cgroup"};
  std::ifstream membership("/proc/self/cgroup");
  for (std::string line; std::getline(membership, line);) {
    if (!line.starts_with("0::/")) continue;
    for (const auto& name : std::filesystem::path(line.substr(4))) folders.push_back(folders.back() / name);
  }
  return folders;
}

}  // namespace

unsigned usable_cpus() {
  cpu_set_t set;
  auto cpus = static_cast<std::size_t>(
      sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : sysconf(_SC_NPROCESSORS_ONLN));
  for (const auto& folder : cgroup_folders()) {
    std::size_t quota = 0;
    std::size_t period = 0;
    if (std::ifstream(folder / "cpu.max") >> quota >> period && period > 0) {
      cpus = std::min(cpus, (quota + period - 1) / period);
    }
  }
  return static_cast<unsigned>(std::max<std::size_t>(cpus, 1));
}

std::size_t usable_memory_bytes() {
  auto bytes = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  std::vector<std::filesystem::path> files{"/sys/fs/cgroup/memory/memory.limit_in_bytes"};
  for (const auto& folder : cgroup_folders()) files.push_back(folder / "memory.max");
  for (const auto& file : files) {
    if (std::size_t limit = 0; std::ifstream(file) >> limit) bytes = std::min(bytes, limit);
  }
  return bytes;
}

std::size_t resident_bytes() {
  std::size_t mapped = 0;
  std::size_t resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return resident * static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
}

void raise_soft_limits() {
  for (const auto resource : {RLIMIT_NOFILE, RLIMIT_MEMLOCK}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0) continue;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(resource, &limit);
  }
}

}  // namespace sdp
