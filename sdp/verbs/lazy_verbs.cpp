// rdma-core, loaded at the first verbs socket. Were we linked to it, ours would be loaded before the program
// starts, and one that ships its own copy would get ours instead. The portable build loads it so too, since
// it must use the host's own.
//
// These definitions are hidden, so only our own calls come here.
#include "sdp/verbs/lazy_verbs.hpp"

#include <dlfcn.h>
#include <rdma/rdma_cma.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdint>

#undef ibv_query_port
#undef ibv_reg_mr

namespace {

std::atomic<void*> library{nullptr};

// In the order that the loader would search, so that librdmacm and we agree on which libibverbs it is.
void* find(const char* name) {
  void* function = dlsym(RTLD_DEFAULT, name);
  return function != nullptr ? function : dlsym(library, name);
}

bool load_rdma_core() {
  static std::atomic<bool> failed{false};
  errno = ENODEV;
  if (library != nullptr || failed || access("/dev/infiniband", F_OK) != 0) return library != nullptr;
  void* opened = dlopen("librdmacm.so.1", RTLD_NOW | RTLD_LOCAL);
  // The newest call that we need.
  if (opened != nullptr && dlsym(opened, "rdma_establish") != nullptr) {
    library = opened;
    return true;
  }
  const char* cause = dlerror();
  if (!failed.exchange(true))
    sdp::verbs::report_missing_library(std::string("verbs is off: ") + (cause != nullptr ? cause : ""));
  errno = ENODEV;
  return false;
}

}  // namespace

#define FIND(name) reinterpret_cast<decltype(&name)>(find(#name))  // NOLINT(bugprone-macro-parentheses)

// One of these comes before any other call.
ibv_device** ibv_get_device_list(int* count) {
  return load_rdma_core() ? FIND(ibv_get_device_list)(count) : nullptr;
}
ibv_context** rdma_get_devices(int* count) {
  return load_rdma_core() ? FIND(rdma_get_devices)(count) : nullptr;
}
int ibv_fork_init() { return load_rdma_core() ? FIND(ibv_fork_init)() : ENODEV; }
rdma_event_channel* rdma_create_event_channel() {
  return load_rdma_core() ? FIND(rdma_create_event_channel)() : nullptr;
}

// New in rdma-core 35. Before that, ibv_fork_init was at work on every kernel.
ibv_fork_status ibv_is_fork_initialized() {
  const auto function = FIND(ibv_is_fork_initialized);
  return function != nullptr ? function() : IBV_FORK_ENABLED;
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FORWARD(Result, name, parameters, arguments) \
  Result name parameters {                           \
    static const auto function = FIND(name);         \
    return function arguments;                       \
  }
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
FORWARD(void, ibv_ack_async_event, (ibv_async_event* event), (event))
FORWARD(void, ibv_ack_cq_events, (ibv_cq* queue, unsigned count), (queue, count))
FORWARD(ibv_pd*, ibv_alloc_pd, (ibv_context* context), (context))
FORWARD(int, ibv_close_device, (ibv_context* context), (context))
FORWARD(ibv_comp_channel*, ibv_create_comp_channel, (ibv_context* context), (context))
FORWARD(ibv_cq*, ibv_create_cq, (ibv_context* context, int size, void* owner, ibv_comp_channel* channel, int vector), (context, size, owner, channel, vector))
FORWARD(ibv_qp*, ibv_create_qp, (ibv_pd* domain, ibv_qp_init_attr* wanted), (domain, wanted))
FORWARD(ibv_srq*, ibv_create_srq, (ibv_pd* domain, ibv_srq_init_attr* wanted), (domain, wanted))
FORWARD(int, ibv_dealloc_pd, (ibv_pd* domain), (domain))
FORWARD(int, ibv_dereg_mr, (ibv_mr* region), (region))
FORWARD(int, ibv_destroy_comp_channel, (ibv_comp_channel* channel), (channel))
FORWARD(int, ibv_destroy_cq, (ibv_cq* queue), (queue))
FORWARD(int, ibv_destroy_qp, (ibv_qp* pair), (pair))
FORWARD(int, ibv_destroy_srq, (ibv_srq* queue), (queue))
FORWARD(void, ibv_free_device_list, (ibv_device** devices), (devices))
FORWARD(int, ibv_get_async_event, (ibv_context* context, ibv_async_event* event), (context, event))
FORWARD(int, ibv_get_cq_event, (ibv_comp_channel* channel, ibv_cq** queue, void** owner), (channel, queue, owner))
FORWARD(int, ibv_modify_qp, (ibv_qp* pair, ibv_qp_attr* attributes, int mask), (pair, attributes, mask))
FORWARD(ibv_context*, ibv_open_device, (ibv_device* device), (device))
FORWARD(int, ibv_query_device, (ibv_context* context, ibv_device_attr* attributes), (context, attributes))
FORWARD(int, ibv_query_port, (ibv_context* context, std::uint8_t port, _compat_ibv_port_attr* attributes), (context, port, attributes))
FORWARD(int, ibv_query_qp, (ibv_qp* pair, ibv_qp_attr* attributes, int mask, ibv_qp_init_attr* initial), (pair, attributes, mask, initial))
FORWARD(ibv_mr*, ibv_reg_mr, (ibv_pd* domain, void* address, std::size_t size, int access), (domain, address, size, access))
FORWARD(const char*, ibv_wc_status_str, (ibv_wc_status status), (status))
FORWARD(int, rdma_accept, (rdma_cm_id* id, rdma_conn_param* parameters), (id, parameters))
FORWARD(int, rdma_ack_cm_event, (rdma_cm_event* event), (event))
FORWARD(int, rdma_bind_addr, (rdma_cm_id* id, sockaddr* address), (id, address))
FORWARD(int, rdma_connect, (rdma_cm_id* id, rdma_conn_param* parameters), (id, parameters))
FORWARD(int, rdma_create_id, (rdma_event_channel* channel, rdma_cm_id** id, void* owner, rdma_port_space space), (channel, id, owner, space))
FORWARD(void, rdma_destroy_event_channel, (rdma_event_channel* channel), (channel))
FORWARD(int, rdma_destroy_id, (rdma_cm_id* id), (id))
FORWARD(int, rdma_disconnect, (rdma_cm_id* id), (id))
FORWARD(int, rdma_establish, (rdma_cm_id* id), (id))
FORWARD(const char*, rdma_event_str, (rdma_cm_event_type type), (type))
FORWARD(void, rdma_free_devices, (ibv_context** devices), (devices))
FORWARD(int, rdma_get_cm_event, (rdma_event_channel* channel, rdma_cm_event** event), (channel, event))
FORWARD(int, rdma_init_qp_attr, (rdma_cm_id* id, ibv_qp_attr* attributes, int* mask), (id, attributes, mask))
FORWARD(int, rdma_listen, (rdma_cm_id* id, int backlog), (id, backlog))
FORWARD(int, rdma_migrate_id, (rdma_cm_id* id, rdma_event_channel* channel), (id, channel))
FORWARD(int, rdma_reject, (rdma_cm_id* id, const void* data, std::uint8_t size), (id, data, size))
FORWARD(int, rdma_resolve_addr, (rdma_cm_id* id, sockaddr* from, sockaddr* to, int timeout_ms), (id, from, to, timeout_ms))
FORWARD(int, rdma_resolve_route, (rdma_cm_id* id, int timeout_ms), (id, timeout_ms))
FORWARD(int, rdma_set_option, (rdma_cm_id* id, int level, int name, void* value, std::size_t size), (id, level, name, value, size))
// clang-format on
