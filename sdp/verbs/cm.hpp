// The connection manager's events, copied out and acknowledged at once, because an id cannot be
// destroyed or moved while one of its events is outstanding.
#pragma once

#include <optional>

#include "sdp/protocol/wire.hpp"
#include "sdp/verbs/handles.hpp"

namespace sdp::verbs {

struct CmEvent {
  rdma_cm_id* id;
  rdma_cm_event_type type;
  int status;
  wire::GreetingBytes private_data;
};

struct DeviceCensus {
  std::size_t count = 0;
  bool any_iwarp = false;
};
// Opens none of them.
DeviceCensus count_devices();

inline bool is_iwarp(const rdma_cm_id& id) {
  return id.verbs != nullptr && id.verbs->device->transport_type == IBV_TRANSPORT_IWARP;
}

// Null, with errno set, on failure.
CmId create_id(rdma_event_channel& channel);
// Before the route is resolved, or the id listens.
void set_path_options(rdma_cm_id& id, std::optional<std::uint8_t> type_of_service,
                      std::optional<std::uint8_t> ack_timeout = {});
// Non-blocking. Null, with errno set, if this host has no RDMA.
EventChannel open_event_channel();
std::optional<CmEvent> next_event(rdma_event_channel& channel);

}  // namespace sdp::verbs
