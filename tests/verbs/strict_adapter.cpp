// Preloaded, this makes a software RDMA device refuse what real adapters and older kernels refuse.
//
// - Queues pin memory, of the sizes that mlx5 gives them, so the kernel counts it against RLIMIT_MEMLOCK.
// - At most 101 bytes can be inlined, as on irdma.
// - A fork breaks every queue pair, unless ibv_fork_init came first.
//
// STRICT_LOG           a file that gets a line for each queue made
// STRICT_SCARCE_WHILE  while this file exists, others seem to hold all but 512 KiB of the locked memory
// STRICT_LATE_MS       the answer to a connect or an accept comes this late, after any completions
// STRICT_NO_FEATURES   Hello offers no features, like a client that knows none
#include <dlfcn.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#define REAL(name) reinterpret_cast<decltype(&::name)>(dlsym(RTLD_NEXT, #name))
#define EXPORT extern "C" __attribute__((visibility("default")))
#undef ibv_reg_mr

namespace {

using Clock = std::chrono::steady_clock;
constexpr std::size_t kPageBytes = 4096;
constexpr std::uint32_t kInlineBytesMax = 101;

struct Pin {
  std::vector<char> memory;
  ibv_pd* domain = nullptr;
  ibv_mr* region = nullptr;
  bool unprotected_pair = false;
};

std::mutex mutex;
auto& pins = *new std::map<void*, Pin>;  // By queue. Never destroyed, since queues may outlive exit().
std::atomic<bool> fork_safe;
std::atomic<bool> too_late;
std::atomic<std::size_t> registered_bytes;
std::atomic<Clock::time_point> silent_until;

void note(const std::string& line) {
  if (const char* path = std::getenv("STRICT_LOG")) std::ofstream(path, std::ios::app) << line + "\n";
}

void release(const Pin& pin) {
  const int cause = errno;
  if (pin.region != nullptr) ibv_dereg_mr(pin.region);
  if (pin.domain != nullptr) ibv_dealloc_pd(pin.domain);
  errno = cause;
}

template <class Create>
auto create_pinned(ibv_context* context, std::size_t bytes, Create create) -> decltype(create()) {
  too_late = true;
  bytes = std::max(bytes, kPageBytes);
  Pin pin{.memory = std::vector<char>(bytes + kPageBytes), .domain = ibv_alloc_pd(context)};
  char* aligned = pin.memory.data() + (-reinterpret_cast<std::uintptr_t>(pin.memory.data()) % kPageBytes);
  if (pin.domain != nullptr)
    pin.region = REAL(ibv_reg_mr)(pin.domain, aligned, bytes, IBV_ACCESS_LOCAL_WRITE);
  auto* queue = pin.region != nullptr ? create() : nullptr;
  if (queue == nullptr) {
    release(pin);
    return nullptr;
  }
  pin.unprotected_pair = std::is_same_v<decltype(queue), ibv_qp*> && !fork_safe;
  const std::scoped_lock lock(mutex);
  pins[queue] = std::move(pin);
  return queue;
}

void unpin(void* queue) {
  const std::scoped_lock lock(mutex);
  if (const auto found = pins.extract(queue)) release(found.mapped());
}

void break_unprotected_pairs() {
  const std::scoped_lock lock(mutex);
  for (const auto& [queue, pin] : pins) {
    ibv_qp_attr broken{.qp_state = IBV_QPS_ERR};
    if (pin.unprotected_pair) REAL(ibv_modify_qp)(static_cast<ibv_qp*>(queue), &broken, IBV_QP_STATE);
  }
}

void fall_silent() {
  if (const char* late = std::getenv("STRICT_LATE_MS"))
    silent_until = Clock::now() + std::chrono::milliseconds(std::atoi(late));
}

__attribute__((constructor)) void watch_forks() { pthread_atfork(nullptr, break_unprotected_pairs, nullptr); }

}  // namespace

EXPORT int ibv_fork_init() {
  if (!too_late) fork_safe = true;
  return fork_safe ? 0 : EINVAL;
}

EXPORT ibv_fork_status ibv_is_fork_initialized() { return fork_safe ? IBV_FORK_ENABLED : IBV_FORK_DISABLED; }

EXPORT ibv_mr* ibv_reg_mr(ibv_pd* domain, void* address, std::size_t bytes, int access) {
  too_late = true;
  const char* flag = std::getenv("STRICT_SCARCE_WHILE");
  if (flag != nullptr && ::access(flag, F_OK) == 0 && registered_bytes + bytes > std::size_t{512} * 1024) {
    errno = ENOMEM;
    return nullptr;
  }
  registered_bytes += bytes;
  return REAL(ibv_reg_mr)(domain, address, bytes, access);
}

EXPORT ibv_cq* ibv_create_cq(ibv_context* context, int entries, void* owner, ibv_comp_channel* channel,
                             int vector) {
  note("vector " + std::to_string(vector));
  return create_pinned(context, std::bit_ceil(entries + std::size_t{1}) * 64,
                       [=] { return REAL(ibv_create_cq)(context, entries, owner, channel, vector); });
}

EXPORT ibv_srq* ibv_create_srq(ibv_pd* domain, ibv_srq_init_attr* wanted) {
  return create_pinned(domain->context, std::bit_ceil(wanted->attr.max_wr + std::size_t{1}) * 32,
                       [=] { return REAL(ibv_create_srq)(domain, wanted); });
}

EXPORT ibv_qp* ibv_create_qp(ibv_pd* domain, ibv_qp_init_attr* wanted) {
  const ibv_qp_cap asked = wanted->cap;
  if (asked.max_inline_data > kInlineBytesMax) {
    errno = EINVAL;
    return nullptr;
  }
  note("inline " + std::to_string(asked.max_inline_data));
  const std::size_t request_bytes =
      (192 + std::max<std::size_t>(16, asked.max_inline_data + 4) + 63) / 64 * 64;
  const std::size_t bytes =
      std::bit_ceil(asked.max_send_wr * request_bytes) + (std::size_t{16} * asked.max_recv_wr);
  return create_pinned(domain->context, bytes, [=] { return REAL(ibv_create_qp)(domain, wanted); });
}

EXPORT int ibv_modify_qp(ibv_qp* pair, ibv_qp_attr* attributes, int mask) {
  if ((mask & IBV_QP_TIMEOUT) != 0) note("timeout " + std::to_string(attributes->timeout));
  return REAL(ibv_modify_qp)(pair, attributes, mask);
}

EXPORT int ibv_destroy_cq(ibv_cq* queue) {
  unpin(queue);
  return REAL(ibv_destroy_cq)(queue);
}

EXPORT int ibv_destroy_srq(ibv_srq* queue) {
  unpin(queue);
  return REAL(ibv_destroy_srq)(queue);
}

EXPORT int ibv_destroy_qp(ibv_qp* queue) {
  unpin(queue);
  return REAL(ibv_destroy_qp)(queue);
}

EXPORT int rdma_connect(rdma_cm_id* id, rdma_conn_param* parameters) {
  constexpr std::size_t kFeaturesOffset = 35;
  std::string hello(static_cast<const char*>(parameters->private_data), parameters->private_data_len);
  if (std::getenv("STRICT_NO_FEATURES") != nullptr) hello.at(kFeaturesOffset) = 0;
  rdma_conn_param changed = *parameters;
  changed.private_data = hello.data();
  fall_silent();
  return REAL(rdma_connect)(id, &changed);
}

EXPORT int rdma_accept(rdma_cm_id* id, rdma_conn_param* parameters) {
  fall_silent();
  return REAL(rdma_accept)(id, parameters);
}

EXPORT int rdma_get_cm_event(rdma_event_channel* channel, rdma_cm_event** event) {
  if (Clock::now() >= silent_until.load()) return REAL(rdma_get_cm_event)(channel, event);
  usleep(1000);
  errno = EAGAIN;
  return -1;
}
