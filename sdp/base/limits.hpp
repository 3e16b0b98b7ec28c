#pragma once

#include <cstddef>

namespace sdp {

// The CPUs that this process may use: its affinity mask, cut to its cgroup's quota.
unsigned usable_cpus();
// The memory that this process may use: the machine's, cut to its cgroup's limit.
std::size_t usable_memory_bytes();
// The memory that RDMA may pin for this process; SIZE_MAX if there is no limit, or it is exempt.
std::size_t lockable_bytes();
// The resident set of this process.
std::size_t resident_bytes();
// Lifts the soft limit on descriptors and on locked memory to the hard limit.
void raise_soft_limits();

}  // namespace sdp
