#include "sdp/verbs/cm.hpp"

#include <atomic>
#include <cerrno>

#include "sdp/verbs/entry.hpp"

namespace sdp::verbs {

namespace {

// Older kernels let copy-on-write part a process from its driver's queues. This must come before any is made,
// and does nothing on a kernel that needs no such help.
void protect_from_fork() {
  static std::atomic<bool> done;
  if (!done) done = ibv_fork_init() != ENODEV;
}

}  // namespace

int refresh_devices() {
  protect_from_fork();
  int count = 0;
  ibv_context** devices = rdma_get_devices(&count);
  if (devices == nullptr) return 0;
  for (int index = 0; index < count; ++index) keep_across_fork(devices[index]->cmd_fd);
  rdma_free_devices(devices);
  return count;
}

DeviceCensus count_devices() {
  DeviceCensus census;
  ibv_device** devices = ibv_get_device_list(nullptr);
  if (devices == nullptr) return census;
  for (; devices[census.count] != nullptr; ++census.count)
    census.any_iwarp |= devices[census.count]->transport_type == IBV_TRANSPORT_IWARP;
  ibv_free_device_list(devices);
  return census;
}

CmId create_id(rdma_event_channel& channel) {
  rdma_cm_id* id = nullptr;
  return CmId(rdma_create_id(&channel, &id, nullptr, RDMA_PS_TCP) == 0 ? id : nullptr);
}

void set_path_options(rdma_cm_id& id, std::optional<std::uint8_t> type_of_service,
                      std::optional<std::uint8_t> ack_timeout) {
  if (type_of_service) rdma_set_option(&id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &*type_of_service, 1);
  if (ack_timeout) rdma_set_option(&id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &*ack_timeout, 1);
}

EventChannel open_event_channel() {
  protect_from_fork();
  EventChannel channel(rdma_create_event_channel());
  if (channel) borrow_descriptor(channel->fd);
  return channel;
}

std::optional<CmEvent> next_event(rdma_event_channel& channel) {
  rdma_cm_event* raw = nullptr;
  if (rdma_get_cm_event(&channel, &raw) != 0) return std::nullopt;
  CmEvent event{raw->id, raw->event, raw->status, {}};
  if (const auto& connection = raw->param.conn; connection.private_data != nullptr) {
    auto& copy = event.private_data;
    const Bytes bytes(static_cast<const char*>(connection.private_data), connection.private_data_len);
    copy.size = static_cast<std::uint8_t>(bytes.copy(copy.data.data(), copy.data.size()));
  }
  rdma_ack_cm_event(raw);
  return event;
}

}  // namespace sdp::verbs
