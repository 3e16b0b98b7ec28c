#include "sdp/base/limits.hpp"

#include <linux/capability.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

namespace sdp {
namespace {

// Our cgroup and its ancestors, since a limit on any of them binds us: those of version 2, and those of this
// controller in version 1.
std::vector<std::filesystem::path> cgroup_folders(const std::string& controller) {
  const std::filesystem::path root = "/sys/fs/cgroup";
  std::vector<std::filesystem::path> folders{root, root / controller};
  std::ifstream membership("/proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(membership, id, ':') &&
                                          std::getline(membership, controllers, ':') &&
                                          std::getline(membership, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find("," + controller + ",") == std::string::npos)
      continue;
    std::filesystem::path folder = controllers.empty() ? root : root / controller;
    for (const auto& name : std::filesystem::path(path).relative_path()) folders.push_back(folder /= name);
  }
  return folders;
}

// The kernel counts CAP_IPC_LOCK only in the first user namespace, so a rootless container's root lacks it.
bool may_lock_any_amount() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  if (syscall(SYS_capget, &header, sets.data()) != 0 || (sets[0].effective & CAP_TO_MASK(CAP_IPC_LOCK)) == 0)
    return false;
  std::uint64_t inside = 0;
  std::uint64_t outside = 0;
  std::uint64_t users = 0;
  return !(std::ifstream("/proc/self/uid_map") >> inside >> outside >> users) || users == UINT32_MAX;
}

}  // namespace

unsigned usable_cpus() {
  cpu_set_t set;
  auto cpus = static_cast<std::size_t>(
      sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : sysconf(_SC_NPROCESSORS_ONLN));
  for (const auto& folder : cgroup_folders("cpu")) {
    std::int64_t quota = 0;
    std::int64_t period = 0;
    if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
      std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
      std::ifstream(folder / "cpu.cfs_period_us") >> period;
    }
    if (quota > 0 && period > 0) cpus = std::min<std::size_t>(cpus, (quota + period - 1) / period);
  }
  return static_cast<unsigned>(std::max<std::size_t>(cpus, 1));
}

std::size_t usable_memory_bytes() {
  auto bytes = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  for (const auto& folder : cgroup_folders("memory")) {
    for (const char* file : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
      if (std::size_t limit = 0; std::ifstream(folder / file) >> limit) bytes = std::min(bytes, limit);
    }
  }
  return bytes;
}

std::size_t lockable_bytes() {
  rlimit limit{};
  const bool unlimited = getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY;
  return unlimited || may_lock_any_amount() ? SIZE_MAX : limit.rlim_cur;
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
