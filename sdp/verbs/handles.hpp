#pragma once

#include <rdma/rdma_cma.h>

#include <cerrno>
#include <memory>

#include "sdp/base/unique_fd.hpp"

namespace sdp::verbs {

// After a device is removed these calls fail, and there is nothing more to do about it.
template <auto Destroy>
struct Deleter {
  void operator()(auto* object) const noexcept {
    const int cause = errno;  // Error paths clean up before they report.
    Destroy(object);
    errno = cause;
  }
};

inline void close_context(ibv_context* context) {
  return_descriptor(context->cmd_fd);
  return_descriptor(context->async_fd);
  ibv_close_device(context);
}

inline void close_completion_channel(ibv_comp_channel* channel) {
  return_descriptor(channel->fd);
  ibv_destroy_comp_channel(channel);
}

inline void close_event_channel(rdma_event_channel* channel) {
  return_descriptor(channel->fd);
  rdma_destroy_event_channel(channel);
}

using Context = std::unique_ptr<ibv_context, Deleter<close_context>>;
using CompletionChannel = std::unique_ptr<ibv_comp_channel, Deleter<close_completion_channel>>;
using EventChannel = std::unique_ptr<rdma_event_channel, Deleter<close_event_channel>>;
using ProtectionDomain = std::unique_ptr<ibv_pd, Deleter<ibv_dealloc_pd>>;
using CompletionQueue = std::unique_ptr<ibv_cq, Deleter<ibv_destroy_cq>>;
using SharedQueue = std::unique_ptr<ibv_srq, Deleter<ibv_destroy_srq>>;
using QueuePair = std::unique_ptr<ibv_qp, Deleter<ibv_destroy_qp>>;
using MemoryRegion = std::unique_ptr<ibv_mr, Deleter<ibv_dereg_mr>>;
using MemoryWindow = std::unique_ptr<ibv_mw, Deleter<ibv_dealloc_mw>>;
using CmId = std::unique_ptr<rdma_cm_id, Deleter<rdma_destroy_id>>;

}  // namespace sdp::verbs
